package system

import (
	"errors"
	"fmt"
	"math"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/nvml"
)

// Process is a process that uses a GPU.
type Process struct {
	PID    int             // inside a container, this may be the host's number
	Memory Optional[Bytes] // absent where Windows manages the memory
	// Where it runs, on a GPU in MIG mode.
	GPUInstance, ComputeInstance Optional[int]
}

// ComputeProcesses returns the processes that have a CUDA context on the device.
func (d *Device) ComputeProcesses() ([]Process, error) {
	return d.processes(nvml.DeviceGetComputeRunningProcesses,
		nvml.DeviceGetComputeRunningProcessesV2, nvml.DeviceGetComputeRunningProcessesV1)
}

// GraphicsProcesses returns the processes that draw with the device. One that also
// computes is in both lists.
func (d *Device) GraphicsProcesses() ([]Process, error) {
	return d.processes(nvml.DeviceGetGraphicsRunningProcesses,
		nvml.DeviceGetGraphicsRunningProcessesV2, nvml.DeviceGetGraphicsRunningProcessesV1)
}

type processQuery[T any] func(nvml.Device, *uint32, *T) error

func (q processQuery[T]) list(d *Device) ([]T, error) {
	return list(func(count *uint32, first *T) error { return q(d.handle, count, first) })
}

func (d *Device) processes(v3, v2 processQuery[nvml.ProcessInfo], v1 processQuery[nvml.ProcessInfoV1]) ([]Process, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	driver, err := DriverVersion()
	if err != nil {
		return nil, err
	}
	// Early drivers of the 535 branch, which runs to 539 on Windows, write
	// revision 3 with a longer element. Revision 2 never changed.
	if driver.Major >= 535 && driver.Major < 540 {
		v3 = v2
	}
	infos, err := v3.list(d)
	if tooOld(err) {
		infos, err = v2.list(d)
	}
	if tooOld(err) {
		var old []nvml.ProcessInfoV1
		old, err = v1.list(d)
		for _, p := range old {
			infos = append(infos, nvml.ProcessInfo{
				PID: p.PID, UsedGPUMemory: p.UsedGPUMemory, GPUInstanceID: noInstance, ComputeInstanceID: noInstance,
			})
		}
	}
	var found []Process
	for _, p := range infos {
		found = append(found, Process{
			PID:             int(p.PID),
			Memory:          optional(Bytes(p.UsedGPUMemory), p.UsedGPUMemory != math.MaxUint64),
			GPUInstance:     instance(p.GPUInstanceID),
			ComputeInstance: instance(p.ComputeInstanceID),
		})
	}
	return found, err
}

// noInstance is NVML's instance ID outside MIG mode.
const noInstance = math.MaxUint32

func instance(id uint32) Optional[int] { return optional(int(id), id != noInstance) }

// ProcessName returns the name of a process that uses a GPU. If there is no such
// process, the error matches [nvml.ErrNotFound].
//
// A process chooses its own name, which can hold any bytes. Quote it before
// writing it to a terminal or a log.
func ProcessName(pid int) (string, error) {
	id, err := unsigned("process ID", pid)
	if err != nil {
		return "", err
	}
	if err := start(); err != nil {
		return "", err
	}
	name := make([]byte, 4096)
	err = nvml.SystemGetProcessName(id, &name[0], uint32(len(name)))
	if errors.Is(err, nvml.ErrNotFound) || err == nil && name[0] == 0 {
		// Some drivers learn names only while listing processes. A list that
		// fails leaves the answer as it was.
		all, _ := Devices()
		for _, d := range all {
			_, _ = d.ComputeProcesses()
			_, _ = d.GraphicsProcesses()
		}
		err = nvml.SystemGetProcessName(id, &name[0], uint32(len(name)))
	}
	if err != nil {
		return "", fmt.Errorf("name of process %d: %w", pid, err)
	}
	return ffi.BufferString(name), nil
}
