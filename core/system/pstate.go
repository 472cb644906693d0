package system

import (
	"strconv"
	"unsafe"

	"github.com/purecuda/purecuda/nvml"
)

// PState is a performance state, from 0, the fastest, to 15.
type PState uint32

// PStateUnknown is the state of a GPU whose driver cannot tell.
const PStateUnknown = PState(nvml.PStateUnknown)

// String returns text such as "P0".
func (p PState) String() string {
	if p < nvml.MaxGPUPerfPStates {
		return "P" + strconv.Itoa(int(p))
	}
	return enumName(p, map[PState]string{PStateUnknown: "unknown"})
}

// PerformanceState returns the state that the GPU is in, which may be [PStateUnknown].
func (d *Device) PerformanceState() (PState, error) {
	return getInt[PState](d, nvml.DeviceGetPerformanceState)
}

// SupportedPerformanceStates returns the states that the GPU has.
func (d *Device) SupportedPerformanceStates() ([]PState, error) {
	all, err := get(d, func(h nvml.Device, out *[nvml.MaxGPUPerfPStates]nvml.PStates) error {
		for i := range out {
			out[i] = nvml.PStateUnknown
		}
		return nvml.DeviceGetSupportedPerformanceStates(h, &out[0], uint32(unsafe.Sizeof(*out)))
	})
	if err != nil {
		return nil, err
	}
	var states []PState
	for _, state := range all {
		if state != nvml.PStateUnknown {
			states = append(states, PState(state))
		}
	}
	return states, nil
}

// LoadDomain is a part of a GPU whose load decides the performance state.
type LoadDomain uint32

// The load domains.
const (
	LoadGPU    = LoadDomain(nvml.GPUUtilizationDomainGPU)
	LoadMemory = LoadDomain(nvml.GPUUtilizationDomainFB)
	LoadVideo  = LoadDomain(nvml.GPUUtilizationDomainVid)
	LoadBus    = LoadDomain(nvml.GPUUtilizationDomainBus)
)

var loadNames = map[LoadDomain]string{LoadGPU: "GPU", LoadMemory: "memory", LoadVideo: "video", LoadBus: "bus"}

// String returns the domain's name.
func (l LoadDomain) String() string { return enumName(l, loadNames) }

// PStateLoad is the load of one domain, with the levels at which the driver
// changes the performance state.
type PStateLoad struct {
	Domain     LoadDomain
	Load       Percent
	RaiseAbove Percent
	LowerBelow Percent
}

// PerformanceStateLoads returns NVML's dynamic P-state information, for the domains that the GPU has.
func (d *Device) PerformanceStateLoads() ([]PStateLoad, error) {
	info, err := get(d, nvml.DeviceGetDynamicPStatesInfo)
	var loads []PStateLoad
	for i, u := range info.Utilization {
		if u.BIsPresent != 0 {
			loads = append(loads, PStateLoad{LoadDomain(i), Percent(u.Percentage), Percent(u.IncThreshold), Percent(u.DecThreshold)})
		}
	}
	return loads, err
}
