package core

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/loader"
)

// CUDAVersion returns the newest CUDA version that the installed driver
// supports. It needs no GPU.
func CUDAVersion() (loader.Version, error) {
	if cthread.InCallback() {
		return loader.Version{}, ErrInCallback
	}
	var encoded int32
	if err := cuda.DriverGetVersion(&encoded); err != nil {
		return loader.Version{}, err
	}
	return loader.Version{Major: int(encoded / 1000), Minor: int(encoded % 1000 / 10)}, nil
}

// RequireDriver returns nil if the driver supports CUDA major.minor. Otherwise
// the error names feature and matches [errors.ErrUnsupported], or is that of
// [CUDAVersion].
func RequireDriver(major, minor int, feature string) error {
	version, err := CUDAVersion()
	if err != nil || version.AtLeast(major, minor) {
		return err
	}
	return unsupported.Errorf("%s needs CUDA %d.%d, and the driver supports %v", feature, major, minor, version)
}

// lazy is a value that is made on first use. A failure is not remembered.
type lazy[T any] struct {
	mu    sync.Mutex
	value atomic.Pointer[T]
}

func (l *lazy[T]) get(build func() (*T, error)) (*T, error) {
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	if cthread.InCallback() {
		return nil, ErrInCallback
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	value, err := build()
	if err != nil {
		return nil, err
	}
	l.value.Store(value)
	return value, nil
}

// machine is the initialised driver.
type machine struct {
	version loader.Version
	devices []*Device
}

var theMachine lazy[machine]

// driver initialises the driver, for a caller that is about to use it.
func driver() (*machine, error) {
	if cthread.InCallback() {
		return nil, ErrInCallback
	}
	return theMachine.get(startDriver)
}

func startDriver() (*machine, error) {
	version, err := CUDAVersion()
	if err != nil {
		return nil, err
	}
	if !version.AtLeast(12, 4) {
		return nil, unsupported.Errorf("the NVIDIA driver supports CUDA %v, but 12.4 (driver 550) or newer is needed", version)
	}
	if err := cuda.Init(0); err != nil {
		return nil, err
	}
	var count int32
	if err := cuda.DeviceGetCount(&count); err != nil {
		return nil, err
	}
	m := &machine{version: version, devices: make([]*Device, count)}
	for i := range m.devices {
		if m.devices[i], err = newDevice(m, i); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// device returns the Device for a driver handle.
func (m *machine) device(handle cuda.Device) (*Device, error) {
	for _, d := range m.devices {
		if d.handle == handle {
			return d, nil
		}
	}
	return nil, fmt.Errorf("the driver named device %d, which it did not list: %w", handle, cuda.ErrInvalidDevice)
}
