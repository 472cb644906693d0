package system

import "github.com/purecuda/purecuda/nvml"

// Power returns what the board draws. Most GPUs from Ampere on average it over a second.
func (d *Device) Power() (Milliwatts, error) { return getInt[Milliwatts](d, nvml.DeviceGetPowerUsage) }

// PowerLimit returns the limit in force, the lowest of all that are set.
func (d *Device) PowerLimit() (Milliwatts, error) {
	return getInt[Milliwatts](d, nvml.DeviceGetEnforcedPowerLimit)
}

// DefaultPowerLimit returns the limit that the board starts with.
func (d *Device) DefaultPowerLimit() (Milliwatts, error) {
	return getInt[Milliwatts](d, nvml.DeviceGetPowerManagementDefaultLimit)
}

// PowerLimitRange returns the limits that can be set.
func (d *Device) PowerLimitRange() (Range[Milliwatts], error) {
	low, high, err := getPair(d, nvml.DeviceGetPowerManagementLimitConstraints)
	return Range[Milliwatts]{Milliwatts(low), Milliwatts(high)}, err
}

// Energy returns what the board has used since the driver loaded.
func (d *Device) Energy() (Millijoules, error) {
	return getInt[Millijoules](d, nvml.DeviceGetTotalEnergyConsumption)
}
