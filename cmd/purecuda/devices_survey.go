package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/loader"
)

type devicesReport struct {
	FormatVersion int                     `json:"format_version"`
	Time          time.Time               `json:"time"`
	Source        loader.Name             `json:"source"` // whose indexes the devices have
	DriverVersion system.Optional[string] `json:"driver_version"`
	CUDAVersion   system.Optional[string] `json:"cuda_version"`
	Devices       []deviceEntry           `json:"devices"`
	Warnings      []string                `json:"warnings,omitempty"`
}

type deviceEntry struct {
	Index             system.Optional[int]               `json:"index"`
	Name              system.Optional[string]            `json:"name"`
	UUID              system.Optional[string]            `json:"uuid"`
	ComputeCapability system.Optional[string]            `json:"compute_capability"`
	MemoryUsed        system.Optional[system.Bytes]      `json:"memory_used_bytes"`
	MemoryTotal       system.Optional[system.Bytes]      `json:"memory_total_bytes"`
	Utilization       system.Optional[system.Percent]    `json:"utilization_percent"`
	Temperature       system.Optional[system.Celsius]    `json:"temperature_celsius"`
	Power             system.Optional[system.Milliwatts] `json:"power_milliwatts"`
	PowerLimit        system.Optional[system.Milliwatts] `json:"power_limit_milliwatts"`
	Processes         system.Optional[[]processEntry]    `json:"processes"`
}

type processEntry struct {
	PID    int                           `json:"pid"`
	Name   system.Optional[string]       `json:"name"`
	Memory system.Optional[system.Bytes] `json:"memory_bytes"`
}

func reading[T any](value T, ok bool) system.Optional[T] {
	return system.Optional[T]{Value: value, OK: ok}
}

// surveyDevices reads every GPU once. It fails only if there is none to show.
func surveyDevices() (*devicesReport, error) {
	r := &devicesReport{FormatVersion: 1, Time: time.Now(), Source: loader.NVML}
	gpus, err := system.Devices()
	switch {
	case errors.Is(err, loader.ErrNotFound):
		if err := r.addFromCUDA(); err != nil {
			return nil, fmt.Errorf("NVML is not installed, and CUDA shows no GPU: %w", err)
		}
	case len(gpus) > 0:
		if err != nil {
			r.Warnings = append(r.Warnings, err.Error())
		}
		version, err := system.DriverVersion()
		r.DriverVersion = reading(version.String(), r.worked("driver", err))
		for _, gpu := range gpus {
			r.addFromNVML(gpu)
		}
	}
	if len(r.Devices) == 0 {
		return nil, cmp.Or(err, errors.New("the driver lists no GPU"))
	}
	version, err := system.CUDAVersion()
	r.CUDAVersion = reading(version.String(), r.worked("driver", err))
	return r, nil
}

// worked reports whether err is nil. It makes a warning of an error that means
// more than that a reading is not on offer.
func (r *devicesReport) worked(subject string, err error) bool {
	if err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrPermission) {
		r.Warnings = append(r.Warnings, subject+": "+err.Error())
	}
	return err == nil
}

func (r *devicesReport) addFromCUDA() error {
	devices, err := core.Devices()
	for _, d := range devices {
		r.Devices = append(r.Devices, deviceEntry{
			Index:             reading(d.Ordinal(), true),
			Name:              reading(d.Name(), true),
			UUID:              reading(d.UUID().String(), true),
			ComputeCapability: reading(d.ComputeCapability().String(), true),
			MemoryTotal:       reading(system.Bytes(d.TotalMemory()), true),
		})
	}
	r.Source = loader.CUDA
	r.Warnings = append(r.Warnings, `NVML is not installed, so this is only what the CUDA driver knows; "purecuda find nvml" says more`)
	return err
}

func (r *devicesReport) addFromNVML(gpu *system.Device) {
	var e deviceEntry
	index, err := gpu.Index()
	e.Index = reading(index, r.worked("a GPU", err))
	worked := func(err error) bool { return r.worked("GPU "+e.Index.String(), err) }

	name, err := gpu.Name()
	e.Name = reading(name, worked(err))
	id, err := gpu.PrefixedUUID()
	e.UUID = reading(id, worked(err))
	capability, err := gpu.ComputeCapability()
	e.ComputeCapability = reading(capability.String(), worked(err))
	limit, err := gpu.PowerLimit()
	e.PowerLimit = reading(limit, worked(err))

	m, err := gpu.Metrics()
	worked(err)
	e.MemoryUsed, e.MemoryTotal = reading(m.Memory.Value.Used, m.Memory.OK), reading(m.Memory.Value.Total, m.Memory.OK)
	e.Utilization = reading(m.Utilization.Value.GPU, m.Utilization.OK)
	e.Temperature, e.Power = m.Temperature, m.Power

	computing, computeErr := gpu.ComputeProcesses()
	drawing, graphicsErr := gpu.GraphicsProcesses()
	computeOK, graphicsOK := worked(computeErr), worked(graphicsErr)
	e.Processes = reading(describeProcesses(computing, drawing), computeOK || graphicsOK)
	r.Devices = append(r.Devices, e)
}

// describeProcesses merges the two lists, in order of ID.
func describeProcesses(computing, drawing []system.Process) []processEntry {
	onlyDrawing := slices.DeleteFunc(drawing, func(p system.Process) bool {
		return slices.ContainsFunc(computing, func(q system.Process) bool { return p.PID == q.PID })
	})
	entries := []processEntry{}
	for _, p := range append(computing, onlyDrawing...) {
		name, err := system.ProcessName(p.PID) // it may have ended, or be outside this container
		entries = append(entries, processEntry{p.PID, reading(name, err == nil && name != ""), p.Memory})
	}
	slices.SortStableFunc(entries, func(a, b processEntry) int { return cmp.Compare(a.PID, b.PID) })
	return entries
}
