package standin

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// Options describes the driver and its machine. The zero value is a CUDA 13.2
// driver with one GPU of compute capability 9.0.
type Options struct {
	// Devices is the number of GPUs. All are alike and are each other's peers.
	Devices int
	// Memory is the number of bytes on each. The default is 8 GiB.
	Memory int
	// Version is what cuDriverGetVersion gives, such as 12040. The functions of
	// later versions are not exported.
	Version int
	// Without lists further symbols, by exact name, that are not exported.
	Without []string
	// NeedContext makes work on a stream fail with cuda.ErrInvalidContext unless
	// the stream's context is current, as it may on drivers that nobody has
	// measured. That is not a violation, since the caller can try again.
	NeedContext bool
	// Latency is how long each operation in a stream takes, at least.
	Latency time.Duration
	// Capacity, if not zero, is how many operations a stream can have waiting. A call
	// that adds another blocks, as it does when a launch queue is full.
	Capacity int
	// Env is added to the environment of the child process, as NAME=value.
	Env []string
}

func (o Options) version() int { return cmp.Or(o.Version, 13020) }

// Driver controls and observes the stand-in. Its methods are safe for concurrent
// use, are not driver calls, and fail the test if they are misused.
type Driver struct {
	t   *testing.T
	lib *loader.Library
}

// Start runs the rest of the test in a child process whose CUDA driver is the
// stand-in, and returns its controls there. In the parent it waits, takes on the
// child's outcome and returns nil. When the test ends, each violation fails it.
func Start(t *testing.T, opts Options) *Driver {
	t.Helper()
	if !testenv.InChild(t) {
		testenv.Isolate(t, append([]string{"PURECUDA_LIB_CUDA=" + Build(t, opts)}, opts.Env...)...)
		return nil
	}
	return Attach(t, opts)
}

// Attach is the child's half of [Start], for a process that was started in some
// other way with PURECUDA_LIB_CUDA set to the result of [Build].
func Attach(t *testing.T, opts Options) *Driver {
	t.Helper()
	lib, err := loader.Open(loader.CUDA)
	require.NoError(t, err)
	d := &Driver{t: t, lib: lib}
	d.set("set_devices", uintptr(cmp.Or(opts.Devices, 1)), uintptr(cmp.Or(opts.Memory, 8<<30)))
	d.set("need_context", flag(opts.NeedContext))
	d.set("set_capacity", uintptr(opts.Capacity))
	d.SetLatency(opts.Latency)
	t.Cleanup(func() {
		for _, v := range d.Violations() {
			t.Errorf("the stand-in driver was misused: %s", v)
		}
	})
	return d
}

// Control calls the function that a C file defines with CONTROL(name, ...).
//
//go:uintptrescapes
func (d *Driver) Control(name string, args ...uintptr) uintptr {
	d.t.Helper()
	fn, err := d.lib.Symbol("standin_" + name)
	require.NoError(d.t, err)
	result, err := ffi.Call(fn, args...)
	require.NoError(d.t, err)
	return result
}

// Text is [Driver.Control] for a function that returns a string from malloc.
func (d *Driver) Text(name string) string {
	d.t.Helper()
	text := d.Control(name)
	require.NotZero(d.t, text, "the stand-in has dropped some %s; call Forget more often", name)
	defer d.Control("free", text)
	return ffi.GoString((*byte)(ffi.Pointer(text)))
}

// set is Control for a function that returns a status.
//
//go:uintptrescapes
func (d *Driver) set(name string, args ...uintptr) {
	d.t.Helper()
	require.Zero(d.t, cuda.Result(d.Control(name, args...)), "stand-in control %s%v", name, args)
}

func flag(b bool) uintptr {
	if b {
		return 1
	}
	return 0
}

func cString(s string) unsafe.Pointer { return unsafe.Pointer(unsafe.StringData(s + "\x00")) }

// SetAttribute changes what a device reports, and the limits that follow from it.
func (d *Driver) SetAttribute(device int, attribute cuda.DeviceAttribute, value int) {
	d.t.Helper()
	d.set("set_attribute", uintptr(device), uintptr(attribute), uintptr(value))
}

// SetPeers says whether two devices can reach each other's memory.
func (d *Driver) SetPeers(a, b int, reachable bool) {
	d.t.Helper()
	d.set("set_peers", uintptr(a), uintptr(b), flag(reachable))
}

// SetLatency changes [Options.Latency].
func (d *Driver) SetLatency(latency time.Duration) { d.set("set_latency", uintptr(latency)) }

// Pause stops a stream, which is not a default stream, from starting more work.
func (d *Driver) Pause(stream cuda.Stream) {
	d.t.Helper()
	d.set("pause", uintptr(stream), 1)
}

// Resume undoes [Driver.Pause], even if the stream has been destroyed since.
func (d *Driver) Resume(stream cuda.Stream) {
	d.t.Helper()
	d.set("pause", uintptr(stream), 0)
}

// PauseAll stops every stream, present or future, from starting more work.
func (d *Driver) PauseAll() { d.set("pause_all", 1) }

// ResumeAll undoes [Driver.PauseAll].
func (d *Driver) ResumeAll() { d.set("pause_all", 0) }

// Stall makes every call block until resume is called, as they can in the real
// driver while it loads or unloads code.
func (d *Driver) Stall() (resume func()) {
	d.set("stall", 1)
	return func() { d.set("stall", 0) }
}

// Pending returns the number of operations that streams have yet to finish.
func (d *Driver) Pending() int { return int(d.Control("pending")) }

// Fault adds a kernel that faults to a stream. Once the stream reaches it, the
// device drops all its work, host functions included, and fails for good.
func (d *Driver) Fault(stream cuda.Stream, status cuda.Result) {
	d.t.Helper()
	d.set("fault", uintptr(stream), uintptr(status))
}

// Read returns the bytes now at an address that the driver knows.
func (d *Driver) Read(address cuda.DevicePtr, size int) []byte {
	d.t.Helper()
	data := make([]byte, size)
	d.set("read", uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(address), uintptr(size))
	return data
}

// Violations returns and forgets the violations so far, for a test that expects
// some. No other goroutine should be using the driver for long.
func (d *Driver) Violations() []string {
	d.t.Helper()
	found := slices.Compact(strings.FieldsFunc(d.Text("violations"), func(r rune) bool { return r == '\n' }))
	// A goroutine in the background may be between a push and its pop.
	if !eventually(time.Second, func() bool { return d.Control("context_depth") == 0 }) {
		found = append(found, "a context was left on a thread's stack")
	}
	if !eventually(time.Second, func() bool { return d.Control("changed_capture_modes") == 0 }) {
		found = append(found, "a thread's capture mode was left changed")
	}
	return found
}

func eventually(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
