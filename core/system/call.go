package system

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/nvml"
)

var (
	started  atomic.Bool
	starting sync.Mutex
)

// start initializes NVML once. A failure is not remembered, since an agent may
// come up before the kernel driver does.
func start() error {
	if started.Load() {
		return nil
	}
	starting.Lock()
	defer starting.Unlock()
	if started.Load() {
		return nil
	}
	if err := nvml.Init(); err != nil {
		return err
	}
	started.Store(true)
	return nil
}

// scratch is heap memory for a call's results, so that polling does not allocate.
type scratch [32]uint64

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// get returns what query writes to a zeroed T, which must hold no Go pointers.
func get[T any](d *Device, query func(nvml.Device, *T) error) (T, error) {
	var zero T
	if err := d.check(); err != nil {
		return zero, err
	}
	var out *T
	if unsafe.Sizeof(zero) <= unsafe.Sizeof(scratch{}) {
		room := scratches.Get().(*scratch)
		defer scratches.Put(room)
		out = (*T)(unsafe.Pointer(room))
		*out = zero
	} else {
		out = new(T)
	}
	if err := query(d.handle, out); err != nil {
		return zero, err
	}
	return *out, nil
}

type integer interface {
	~int | ~int32 | ~int64 | ~uint32 | ~uint64
}

// getInt returns the one integer that query writes, converted to R.
func getInt[R, T integer](d *Device, query func(nvml.Device, *T) error) (R, error) {
	v, err := get(d, query)
	return R(v), err
}

// getIntFor returns the integer that query writes for arg, such as a clock or a link.
func getIntFor[R, T integer, A any](d *Device, arg A, query func(nvml.Device, A, *T) error) (R, error) {
	return getInt[R](d, func(h nvml.Device, out *T) error { return query(h, arg, out) })
}

// getBool reports whether the state that query writes is enabled.
func getBool[T ~uint32](d *Device, query func(nvml.Device, *T) error) (bool, error) {
	v, err := get(d, query)
	return v != 0, err
}

// getPair returns the two values that query writes.
func getPair[T any](d *Device, query func(nvml.Device, *T, *T) error) (T, T, error) {
	v, err := get(d, func(h nvml.Device, out *[2]T) error { return query(h, &out[0], &out[1]) })
	return v[0], v[1], err
}

// getString returns the text that query writes. NVML's longest is 96 bytes.
func getString(d *Device, query func(nvml.Device, *byte, uint32) error) (string, error) {
	v, err := get(d, func(h nvml.Device, out *[128]byte) error { return query(h, &out[0], uint32(len(out))) })
	return ffi.BufferString(v[:]), err
}

// do makes a call that has no result.
func do(d *Device, call func(nvml.Device) error) error {
	if err := d.check(); err != nil {
		return err
	}
	return call(d.handle)
}

// tooOld reports whether the driver lacks a function or a revision of its
// struct, so that an earlier one may work. A card that lacks the feature is
// another matter.
func tooOld(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, nvml.ErrNotSupported)
}

// maxList bounds the memory that a list may ask for.
const maxList = 1 << 20

// list reads a list that may grow between asking for its length and reading it.
func list[T any](query func(count *uint32, first *T) error) ([]T, error) {
	var count uint32
	err := query(&count, nil)
	if err == nil && count == 0 {
		return nil, nil
	}
	for room := 1; err == nil || errors.Is(err, nvml.ErrInsufficientSize); {
		// Doubling ends the loop even if the count never catches up.
		if room = 2 * max(int(count), room); room > maxList {
			return nil, fmt.Errorf("NVML's list does not fit in %d entries: %w", maxList, nvml.ErrInsufficientSize)
		}
		items := make([]T, room)
		count = uint32(room)
		if err = query(&count, &items[0]); err == nil && int(count) <= room {
			return items[:count], nil
		}
	}
	return nil, err
}

// unsigned converts an argument for C, refusing one that would wrap.
func unsigned(what string, n int) (uint32, error) {
	if n < 0 || int64(n) > math.MaxUint32 {
		return 0, fmt.Errorf("%s %d is out of range: %w", what, n, nvml.ErrInvalidArgument)
	}
	return uint32(n), nil
}

// checkIndex refuses an index that is not below the count, or a failure to count.
func checkIndex(what string, index int, count func() (int, error)) error {
	n, err := count()
	if err == nil && (index < 0 || index >= n) {
		return fmt.Errorf("there is no %s %d; the count is %d: %w", what, index, n, nvml.ErrInvalidArgument)
	}
	return err
}
