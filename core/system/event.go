package system

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/nvml"
)

// EventTypes is a set of things that can happen to a GPU.
type EventTypes uint64

// The event types.
const (
	EventSingleBitECC         EventTypes = nvml.EventTypeSingleBitECCError
	EventDoubleBitECC         EventTypes = nvml.EventTypeDoubleBitECCError
	EventPState               EventTypes = nvml.EventTypePState
	EventXid                  EventTypes = nvml.EventTypeXIDCriticalError
	EventClock                EventTypes = nvml.EventTypeClock
	EventPowerSource          EventTypes = nvml.EventTypePowerSourceChange
	EventMIGConfig            EventTypes = nvml.EventMIGConfigChange
	EventSingleBitECCStorm    EventTypes = nvml.EventTypeSingleBitECCErrorStorm
	EventDRAMRetirement       EventTypes = nvml.EventTypeDRAMRetirementEvent
	EventDRAMRetirementFailed EventTypes = nvml.EventTypeDRAMRetirementFailure
	EventNonFatalPoison       EventTypes = nvml.EventTypeNonFatalPoisonError
	EventFatalPoison          EventTypes = nvml.EventTypeFatalPoisonError
	EventUnavailable          EventTypes = nvml.EventTypeGPUUnavailableError
	EventRecoveryAction       EventTypes = nvml.EventTypeGPURecoveryAction
)

var eventNames = map[EventTypes]string{
	EventSingleBitECC: "single-bit ECC error", EventDoubleBitECC: "double-bit ECC error",
	EventPState: "performance state change", EventXid: "Xid error", EventClock: "clock change",
	EventPowerSource: "power source change", EventMIGConfig: "MIG change",
	EventSingleBitECCStorm: "single-bit ECC storm", EventDRAMRetirement: "DRAM retirement",
	EventDRAMRetirementFailed: "failed DRAM retirement", EventNonFatalPoison: "non-fatal poison",
	EventFatalPoison: "fatal poison", EventUnavailable: "GPU unavailable", EventRecoveryAction: "recovery action",
}

// String lists the types, or returns "none".
func (t EventTypes) String() string { return flagNames(t, eventNames) }

// Event is something that happened to a GPU.
type Event struct {
	Device *Device
	Type   EventTypes
	Data   uint64 // for [EventXid], the Xid number, or 999 if that is unknown
	// Where it happened, if it can be laid to one part of a GPU in MIG mode.
	GPUInstance, ComputeInstance Optional[int]
}

// SupportedEventTypes returns the events that the GPU can report.
func (d *Device) SupportedEventTypes() (EventTypes, error) {
	return getInt[EventTypes](d, nvml.DeviceGetSupportedEventTypes)
}

// WatchDevices starts recording events on one or more GPUs. Each must support all
// of types; zero means whichever types each supports. The caller closes the
// watcher. It is for Linux only.
func WatchDevices(types EventTypes, devices ...*Device) (*Watcher[Event], error) {
	if len(devices) == 0 {
		return nil, fmt.Errorf("WatchDevices needs at least one device: %w", nvml.ErrInvalidArgument)
	}
	for _, d := range devices {
		if err := d.check(); err != nil {
			return nil, err
		}
	}
	var set nvml.EventSet
	if err := nvml.EventSetCreate(&set); err != nil {
		return nil, err
	}
	var data nvml.EventData
	w := newWatcher(func(milliseconds uint32) (Event, error) {
		if err := nvml.EventSetWait(set, &data, milliseconds); err != nil {
			return Event{}, err
		}
		return Event{
			Device: deviceFor(data.Device), Type: EventTypes(data.EventType), Data: data.EventData,
			GPUInstance: instance(data.GPUInstanceID), ComputeInstance: instance(data.ComputeInstanceID),
		}, nil
	}, func() error { return nvml.EventSetFree(set) })
	for i, d := range devices {
		if err := d.register(types, set); err != nil {
			return nil, errors.Join(fmt.Errorf("watching devices[%d]: %w", i, err), w.Close())
		}
	}
	return w, nil
}

func (d *Device) register(types EventTypes, set nvml.EventSet) error {
	supported, err := d.SupportedEventTypes()
	switch {
	case err != nil:
		return err
	case supported == 0:
		return fmt.Errorf("it reports no events: %w", nvml.ErrNotSupported)
	case types&^supported != 0:
		return fmt.Errorf("it does not report %v: %w", types&^supported, nvml.ErrNotSupported)
	case types == 0:
		types = supported
	}
	return nvml.DeviceRegisterEvents(d.handle, uint64(types), set)
}

// DriverEventTypes is a set of things that can happen to a machine's GPUs as a whole.
type DriverEventTypes uint64

// The system event types.
const (
	EventDriverUnbind DriverEventTypes = nvml.SystemEventTypeGPUDriverUnbind // the driver let go of a GPU
	EventDriverBind   DriverEventTypes = nvml.SystemEventTypeGPUDriverBind   // the driver took a GPU
)

var driverEventNames = map[DriverEventTypes]string{EventDriverUnbind: "driver unbind", EventDriverBind: "driver bind"}

// String lists the types, or returns "none".
func (t DriverEventTypes) String() string { return flagNames(t, driverEventNames) }

// DriverEvent is a GPU coming or going.
type DriverEvent struct {
	Type     DriverEventTypes
	PCIBusID string // for [DeviceByPCIBusID]
}

// WatchDriver starts recording system events; zero types means all. The caller
// closes the watcher. It needs Linux and CUDA 12.9.
func WatchDriver(types DriverEventTypes) (*Watcher[DriverEvent], error) {
	if types == 0 {
		types = EventDriverUnbind | EventDriverBind
	}
	if err := start(); err != nil {
		return nil, err
	}
	var created nvml.SystemEventSetCreateRequest
	if err := nvml.SystemEventSetCreate(&created); err != nil {
		return nil, err
	}
	var data nvml.SystemEventData
	w := newWatcher(func(milliseconds uint32) (DriverEvent, error) {
		request := nvml.SystemEventSetWaitRequest{Timeoutms: milliseconds, Set: created.Set, Data: &data, DataSize: 1}
		if err := nvml.SystemEventSetWait(&request); err != nil {
			return DriverEvent{}, err
		}
		if request.NumEvent == 0 {
			return DriverEvent{}, nvml.ErrTimeout
		}
		id := data.GPUID
		return DriverEvent{DriverEventTypes(data.EventType), fmt.Sprintf("%08X:%02X:%02X.0", id>>16, id>>8&0xff, id&0xff)}, nil
	}, func() error { return nvml.SystemEventSetFree(&nvml.SystemEventSetFreeRequest{Set: created.Set}) })
	if err := nvml.SystemRegisterEvents(&nvml.SystemRegisterEventRequest{EventTypes: uint64(types), Set: created.Set}); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}
