package system

import (
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/nvml"
)

// Index returns the index for [GetDevice] or, for a MIG device, its slot in its parent.
func (d *Device) Index() (int, error) { return getInt[int](d, nvml.DeviceGetIndex) }

// Name returns the product name, such as "NVIDIA H100 80GB HBM3".
func (d *Device) Name() (string, error) { return getString(d, nvml.DeviceGetName) }

// Serial returns the serial number that is printed on the board.
func (d *Device) Serial() (string, error) { return getString(d, nvml.DeviceGetSerial) }

// BoardPartNumber returns the part number of the board.
func (d *Device) BoardPartNumber() (string, error) {
	return getString(d, nvml.DeviceGetBoardPartNumber)
}

// UUID returns the identifier that the device has in both NVML and CUDA.
func (d *Device) UUID() (core.UUID, error) {
	id, err := d.PrefixedUUID()
	if err != nil {
		return core.UUID{}, err
	}
	return core.ParseUUID(id)
}

// PrefixedUUID returns the UUID as NVML writes it and CUDA_VISIBLE_DEVICES takes
// it: starting with "GPU-" or "MIG-", except on some integrated GPUs.
func (d *Device) PrefixedUUID() (string, error) { return getString(d, nvml.DeviceGetUUID) }

// ModuleID returns the GPU's place on its baseboard, or 0 if it is not on one.
func (d *Device) ModuleID() (int, error) { return getInt[int](d, nvml.DeviceGetModuleID) }

// MinorNumber returns the N of the GPU's /dev/nvidiaN. It is for Linux only.
func (d *Device) MinorNumber() (int, error) { return getInt[int](d, nvml.DeviceGetMinorNumber) }

// ComputeCapability returns the GPU's CUDA compute capability.
func (d *Device) ComputeCapability() (core.ComputeCapability, error) {
	major, minor, err := getPair(d, nvml.DeviceGetCUDAComputeCapability)
	return core.ComputeCapability{Major: int(major), Minor: int(minor)}, err
}

// Brand is a product line.
type Brand uint32

// The brands.
const (
	BrandUnknown            = Brand(nvml.BrandUnknown)
	BrandQuadro             = Brand(nvml.BrandQuadro)
	BrandTesla              = Brand(nvml.BrandTesla)
	BrandNVS                = Brand(nvml.BrandNVS)
	BrandGRID               = Brand(nvml.BrandGrid)
	BrandGeForce            = Brand(nvml.BrandGeForce)
	BrandTitan              = Brand(nvml.BrandTitan)
	BrandVirtualApps        = Brand(nvml.BrandNVIDIAVapps)
	BrandVirtualPC          = Brand(nvml.BrandNVIDIAVPC)
	BrandVirtualCompute     = Brand(nvml.BrandNVIDIAVCS)
	BrandVirtualWorkstation = Brand(nvml.BrandNVIDIAVWS)
	BrandCloudGaming        = Brand(nvml.BrandNVIDIACloudGaming)
	BrandQuadroRTX          = Brand(nvml.BrandQuadroRTX)
	BrandNVIDIARTX          = Brand(nvml.BrandNVIDIARTX)
	BrandNVIDIA             = Brand(nvml.BrandNVIDIA)
	BrandGeForceRTX         = Brand(nvml.BrandGeForceRTX)
	BrandTitanRTX           = Brand(nvml.BrandTitanRTX)
)

var brandNames = map[Brand]string{
	BrandUnknown: "unknown", BrandQuadro: "Quadro", BrandTesla: "Tesla", BrandNVS: "NVS", BrandGRID: "GRID",
	BrandGeForce: "GeForce", BrandTitan: "Titan", BrandVirtualApps: "Virtual Applications",
	BrandVirtualPC: "Virtual PC", BrandVirtualCompute: "Virtual Compute Server",
	BrandVirtualWorkstation: "Virtual Workstation", BrandCloudGaming: "Cloud Gaming",
	BrandQuadroRTX: "Quadro RTX", BrandNVIDIARTX: "NVIDIA RTX", BrandNVIDIA: "NVIDIA",
	BrandGeForceRTX: "GeForce RTX", BrandTitanRTX: "Titan RTX",
}

// String returns the brand's name.
func (b Brand) String() string { return enumName(b, brandNames) }

// Brand returns the GPU's product line.
func (d *Device) Brand() (Brand, error) { return getInt[Brand](d, nvml.DeviceGetBrand) }

// Architecture is a generation of GPUs.
type Architecture uint32

// The architectures.
const (
	ArchitectureKepler    Architecture = nvml.DeviceArchKepler
	ArchitectureMaxwell   Architecture = nvml.DeviceArchMaxwell
	ArchitecturePascal    Architecture = nvml.DeviceArchPascal
	ArchitectureVolta     Architecture = nvml.DeviceArchVolta
	ArchitectureTuring    Architecture = nvml.DeviceArchTuring
	ArchitectureAmpere    Architecture = nvml.DeviceArchAmpere
	ArchitectureAda       Architecture = nvml.DeviceArchAda
	ArchitectureHopper    Architecture = nvml.DeviceArchHopper
	ArchitectureBlackwell Architecture = nvml.DeviceArchBlackwell
	ArchitectureUnknown   Architecture = nvml.DeviceArchUnknown
)

var architectureNames = map[Architecture]string{
	ArchitectureKepler: "Kepler", ArchitectureMaxwell: "Maxwell", ArchitecturePascal: "Pascal",
	ArchitectureVolta: "Volta", ArchitectureTuring: "Turing", ArchitectureAmpere: "Ampere", ArchitectureAda: "Ada",
	ArchitectureHopper: "Hopper", ArchitectureBlackwell: "Blackwell", ArchitectureUnknown: "unknown",
}

// String returns the architecture's name.
func (a Architecture) String() string { return enumName(a, architectureNames) }

// Architecture returns the GPU's generation.
func (d *Device) Architecture() (Architecture, error) {
	return getInt[Architecture](d, nvml.DeviceGetArchitecture)
}
