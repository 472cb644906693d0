package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvrtc"
)

const (
	repairDriver = "See whether nvidia-smi works; if it does not, reinstall the NVIDIA driver and reboot. If it does, report this output."
	updateDriver = "Update the NVIDIA driver."
	oneToolkit   = "Install the whole of one toolkit that suits the driver, and set PURECUDA_TOOLKIT to it."
)

// optionalParts are those that the compiler works without, and what each is for.
var optionalParts = []struct {
	partID
	purpose string
}{
	{partID{loader.KindLibrary, loader.NVJitLink}, "link-time optimisation and linking without a driver"},
	{partID{loader.KindLibrary, loader.NVVM}, "compiling NVVM IR"},
	{partID{loader.KindBitcode, loader.LibDevice}, "maths functions in NVVM IR"},
	{partID{loader.KindStatic, loader.CUDADevRT}, "kernels that launch kernels"},
	{partID{loader.KindHeader, loader.CUDART}, "headers such as cuda_fp16.h"},
	{partID{loader.KindHeader, loader.CRT}, "headers such as mma.h"},
	{partID{loader.KindHeader, loader.CCCL}, "cuda/std, CUB and Thrust"},
	{partID{loader.KindBinary, loader.NVCC}, "files with host code, through --compiler nvcc"},
}

// computeLibraries are the libraries under cudax, and what each is for.
var computeLibraries = []struct {
	name    loader.Name
	purpose string
}{
	{loader.CUBLASLt, "compute/blas"},
	{loader.CUBLAS, "compute/blas"},
	{loader.CUFFT, "compute/fft"},
	{loader.CURAND, "cudax/curand"},
	{loader.NCCL, "compute/collective"},
	{loader.CUPTI, "core/profile"},
}

// examine runs every check that earlier ones leave possible.
func (d *doctor) examine(ctx context.Context) {
	var (
		driver  loader.Version
		devices []*core.Device
	)
	if d.checkPart(partID{loader.KindLibrary, loader.CUDA}, "") {
		driver, devices = d.checkDriver()
	}
	d.checkPart(partID{loader.KindLibrary, loader.NVML}, "monitoring")

	compiles := d.checkPart(partID{loader.KindLibrary, loader.NVRTC}, "")
	if compiles {
		d.checkPart(partID{loader.KindLibrary, loader.NVRTCBuiltins}, "compiling, unless NVRTC finds it by itself")
	}
	for _, p := range optionalParts {
		d.checkPart(p.partID, p.purpose)
	}
	for _, library := range computeLibraries {
		d.checkPart(partID{loader.KindLibrary, library.name}, library.purpose)
	}
	if compiles && driver.Major != 0 {
		d.record(checkVersions(driver))
	}
	if compiles {
		compiles = d.record(checkCompile(ctx))
	} else {
		d.record(check{Name: "compile", Status: checkSkipped, Detail: "no compiler"})
	}

	if devices == nil {
		d.record(check{Name: "launch", Status: checkSkipped, Detail: "no device"})
	}
	for _, dev := range devices {
		d.record(checkLaunch(ctx, dev, "PTX", loadProbePTX))
		if compiles {
			d.record(checkLaunch(ctx, dev, "CUDA C++", buildProbe))
		}
	}
}

// checkPart finds a part, loads it if it is a library, and reports whether it
// can be used. A part with a purpose is needed only for that.
func (d *doctor) checkPart(id partID, purpose string) bool {
	at, err := loader.Find(id.Kind, id.Name)
	if err == nil && id.Kind == loader.KindLibrary {
		_, err = loader.Open(id.Name)
	}
	p := newPart(id, at, nil, err)
	c := check{Name: id.String(), Status: checkFailed, Detail: p.Problem, Remedy: p.Remedy}
	same := slices.IndexFunc(d.Parts, func(earlier part) bool { return earlier.Problem == p.Problem })
	switch {
	case err == nil:
		c.Status, c.Detail = checkOK, strings.TrimSpace(fmt.Sprintf("%s %s, found by %s", p.Version, p.Path, foundBy(p.Step, p.Source)))
		if p.Warning != "" {
			c.Status, c.Notes, c.Remedy = checkWarned, []string{p.Warning}, oneToolkit
		}
	case same >= 0:
		c = check{Name: c.Name, Status: checkSkipped, Detail: "see " + d.Parts[same].String()}
	case p.Status == partNotFound && purpose != "":
		c.Status, c.Detail = checkWarned, p.Problem+"; it is needed for "+purpose
	default:
		_, c.Notes = splitLines(err.Error()) // every place tried
	}
	d.Parts = append(d.Parts, p)
	d.record(c)
	return err == nil
}

// checkDriver returns as much as the driver can tell.
func (d *doctor) checkDriver() (loader.Version, []*core.Device) {
	version, err := core.CUDAVersion()
	if err != nil {
		d.record(failure("driver", err, repairDriver))
		return version, nil
	}
	d.record(check{Name: "driver", Status: checkOK, Detail: "supports CUDA " + version.String()})

	devices, err := core.Devices()
	if err == nil && len(devices) == 0 {
		err = cuda.ErrNoDevice
	}
	if errors.Is(err, errors.ErrUnsupported) {
		d.record(failure("devices", err, updateDriver))
		return version, nil
	} else if err != nil {
		d.record(failure("devices", err, repairDriver))
		return version, nil
	}
	for _, dev := range devices {
		d.record(checkDevice(dev))
	}
	return version, devices
}

func checkDevice(dev *core.Device) check {
	name := fmt.Sprint("device ", dev.Ordinal())
	properties, err := dev.Properties()
	if err != nil {
		return failure(name, fmt.Errorf("%s: %w", dev.Name(), err), repairDriver)
	}
	return check{Name: name, Status: checkOK, Detail: fmt.Sprintf("%s, %s, %d MiB, %d multiprocessors, %v",
		dev.Name(), dev.Arch(), dev.TotalMemory()>>20, properties.MultiprocessorCount, properties.ComputeMode)}
}

// checkVersions compares the compiler with the driver.
func checkVersions(driver loader.Version) check {
	var major, minor int32
	if err := nvrtc.Version(&major, &minor); err != nil {
		return failure("versions", err, oneToolkit)
	}
	c := check{Name: "versions", Status: checkOK, Detail: fmt.Sprintf("NVRTC is %d.%d and the driver supports CUDA %v", major, minor, driver)}
	switch {
	case int(major) > driver.Major:
		c.Status, c.Detail = checkFailed, c.Detail+", so it runs nothing that NVRTC builds"
	case !driver.AtLeast(int(major), int(minor)):
		c.Status, c.Detail = checkWarned, c.Detail+", so it runs NVRTC's cubins, the default, but may refuse its PTX"
	default:
		return c
	}
	c.Remedy = fmt.Sprintf("Update the NVIDIA driver, or install CUDA %v or older and set PURECUDA_TOOLKIT to it.", driver)
	return c
}

// failure describes err. The remedy is that of its driver status, if that has
// one, and otherwise the one given.
func failure(name string, err error, remedy string) check {
	text := err.Error()
	var status cuda.Result
	if errors.As(err, &status) {
		if _, advice, ok := strings.Cut(status.Error(), ": "); ok {
			text, remedy = strings.ReplaceAll(text, ": "+advice, ""), advice+"."
		}
	}
	c := check{Name: name, Status: checkFailed, Remedy: remedy}
	c.Detail, c.Notes = splitLines(text)
	return c
}

func splitLines(text string) (first string, rest []string) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for _, line := range lines[1:] {
		rest = append(rest, strings.TrimSpace(line))
	}
	return lines[0], rest
}
