package system

import "github.com/purecuda/purecuda/nvml"

// Temperature returns the temperature of the GPU's die.
func (d *Device) Temperature() (Celsius, error) {
	t, err := get(d, nvml.DeviceGetTemperatureV) // the zero sensor is the die
	if tooOld(err) {
		old, err := getIntFor[int32](d, nvml.TemperatureGPU, nvml.DeviceGetTemperature) //nolint:staticcheck // for older drivers
		return Celsius(old), err
	}
	return Celsius(t.Temperature), err
}

// TemperatureMargin returns how much hotter the GPU can get before it slows down. It needs CUDA 12.8.
func (d *Device) TemperatureMargin() (Celsius, error) {
	m, err := get(d, nvml.DeviceGetMarginTemperature)
	return Celsius(m.MarginTemperature), err
}

// Threshold is a temperature at which a GPU acts.
type Threshold uint32

// The thresholds.
const (
	ThresholdShutdown        = Threshold(nvml.TemperatureThresholdShutdown)     // the hardware switches off
	ThresholdSlowdown        = Threshold(nvml.TemperatureThresholdSlowdown)     // the hardware cuts the clocks
	ThresholdMemoryMax       = Threshold(nvml.TemperatureThresholdMemMax)       // the driver cuts them for the memory's sake
	ThresholdGPUMax          = Threshold(nvml.TemperatureThresholdGPUMax)       // they may fall below the base rate
	ThresholdAcousticMin     = Threshold(nvml.TemperatureThresholdAcousticMin)  // the lowest target that can be set
	ThresholdAcousticCurrent = Threshold(nvml.TemperatureThresholdAcousticCurr) // the target temperature
	ThresholdAcousticMax     = Threshold(nvml.TemperatureThresholdAcousticMax)  // the highest target that can be set
	ThresholdGPSCurrent      = Threshold(nvml.TemperatureThresholdGpsCurr)      // the target that the platform set
)

var thresholdNames = map[Threshold]string{
	ThresholdShutdown: "shutdown", ThresholdSlowdown: "slowdown", ThresholdMemoryMax: "memory maximum",
	ThresholdGPUMax: "GPU maximum", ThresholdAcousticMin: "acoustic minimum", ThresholdAcousticCurrent: "acoustic current",
	ThresholdAcousticMax: "acoustic maximum", ThresholdGPSCurrent: "GPS current",
}

// String returns the threshold's name.
func (t Threshold) String() string { return enumName(t, thresholdNames) }

// TemperatureThreshold returns the temperature of a threshold. From Ada on, NVIDIA
// is replacing the first four with margins; read those with [Device.FieldValues]
// and [nvml.FIDevTemperatureShutdownTlimit] and its neighbours.
func (d *Device) TemperatureThreshold(threshold Threshold) (Celsius, error) {
	t, err := getIntFor[int32](d, nvml.TemperatureThresholds(threshold), nvml.DeviceGetTemperatureThreshold)
	return Celsius(t), err
}

// ThermalTarget is what a sensor measures.
type ThermalTarget int32

// The targets. A VCD is a visual computing device, an enclosure of GPUs.
const (
	ThermalNone        = ThermalTarget(nvml.ThermalTargetNone)
	ThermalGPU         = ThermalTarget(nvml.ThermalTargetGPU)
	ThermalMemory      = ThermalTarget(nvml.ThermalTargetMemory)
	ThermalPowerSupply = ThermalTarget(nvml.ThermalTargetPowerSupply)
	ThermalBoard       = ThermalTarget(nvml.ThermalTargetBoard)
	ThermalVCDBoard    = ThermalTarget(nvml.ThermalTargetVCDBoard)
	ThermalVCDInlet    = ThermalTarget(nvml.ThermalTargetVCDInlet)
	ThermalVCDOutlet   = ThermalTarget(nvml.ThermalTargetVCDOutlet)
	ThermalUnknown     = ThermalTarget(nvml.ThermalTargetUnknown)
)

var thermalTargetNames = map[ThermalTarget]string{
	ThermalNone: "none", ThermalGPU: "GPU", ThermalMemory: "memory", ThermalPowerSupply: "power supply", ThermalBoard: "board",
	ThermalVCDBoard: "VCD board", ThermalVCDInlet: "VCD inlet", ThermalVCDOutlet: "VCD outlet", ThermalUnknown: "unknown",
}

// String returns the target's name.
func (t ThermalTarget) String() string { return enumName(t, thermalTargetNames) }

// ThermalController is the chip that reads a sensor. Its values are those of [nvml.ThermalController].
type ThermalController int32

var controllerNames = map[nvml.ThermalController]string{
	nvml.ThermalControllerNone: "none", nvml.ThermalControllerGPUInternal: "GPU internal",
	nvml.ThermalControllerADM1032: "ADM1032", nvml.ThermalControllerADT7461: "ADT7461",
	nvml.ThermalControllerMax6649: "MAX6649", nvml.ThermalControllerMax1617: "MAX1617",
	nvml.ThermalControllerLM99: "LM99", nvml.ThermalControllerLM89: "LM89", nvml.ThermalControllerLM64: "LM64",
	nvml.ThermalControllerG781: "G781", nvml.ThermalControllerADT7473: "ADT7473",
	nvml.ThermalControllerSbmax6649: "SBMAX6649", nvml.ThermalControllerVbiosevt: "VBIOS event",
	nvml.ThermalControllerOS: "operating system", nvml.ThermalControllerNvsysconCanoas: "NVSYSCON Canoas",
	nvml.ThermalControllerNvsysconE551: "NVSYSCON E551", nvml.ThermalControllerMax6649r: "MAX6649R",
	nvml.ThermalControllerAdt7473s: "ADT7473S", nvml.ThermalControllerUnknown: "unknown",
}

// String returns the controller's name.
func (c ThermalController) String() string {
	return enumName(nvml.ThermalController(c), controllerNames)
}

// ThermalSensor is one temperature sensor.
type ThermalSensor struct {
	Target     ThermalTarget
	Controller ThermalController
	Current    Celsius
	Default    Range[Celsius]
}

// ThermalSensors returns all of the board's sensors, which NVML calls its thermal settings.
func (d *Device) ThermalSensors() ([]ThermalSensor, error) {
	settings, err := get(d, func(h nvml.Device, out *nvml.GPUThermalSettings) error {
		return nvml.DeviceGetThermalSettings(h, uint32(nvml.ThermalTargetAll), out)
	})
	var sensors []ThermalSensor
	for _, s := range settings.Sensor[:min(settings.Count, nvml.MaxThermalSensorsPerGPU)] {
		sensors = append(sensors, ThermalSensor{
			Target:     ThermalTarget(s.Target),
			Controller: ThermalController(s.Controller),
			Current:    Celsius(s.CurrentTemp),
			Default:    Range[Celsius]{Celsius(s.DefaultMinTemp), Celsius(s.DefaultMaxTemp)},
		})
	}
	return sensors, err
}
