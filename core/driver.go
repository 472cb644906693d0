package core

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/core/internal/mempool"
	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/cthread"
)

// Version is a CUDA version, such as 13.0.
type Version struct{ Major, Minor int }

// String returns the version as "13.0".
func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// AtLeast reports whether v is major.minor or newer.
func (v Version) AtLeast(major, minor int) bool { return v.Compare(Version{major, minor}) >= 0 }

// Compare returns -1 if v is older than w, 0 if they are equal, and otherwise 1.
func (v Version) Compare(w Version) int {
	return cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor))
}

// CUDAVersion returns the newest CUDA version that the installed driver
// supports. It needs no GPU.
func CUDAVersion() (Version, error) {
	if cthread.InCallback() {
		return Version{}, ErrInCallback
	}
	var encoded int32
	if err := cuda.DriverGetVersion(&encoded); err != nil {
		return Version{}, err
	}
	return Version{int(encoded / 1000), int(encoded % 1000 / 10)}, nil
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
	version Version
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
	mempool.AwaitFrees = m.awaitFrees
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
