package system

import (
	"errors"
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/nvml"
)

// AffinityScope is how far from a GPU still counts as near.
type AffinityScope uint32

// The scopes.
const (
	ScopeNode   AffinityScope = nvml.AffinityScopeNode   // its NUMA node
	ScopeSocket AffinityScope = nvml.AffinityScopeSocket // its processor socket
)

var scopeNames = map[AffinityScope]string{ScopeNode: "node", ScopeSocket: "socket"}

// String returns the scope's name.
func (s AffinityScope) String() string { return enumName(s, scopeNames) }

// NUMANode returns the NUMA node that the GPU's own memory forms, on machines
// where it does. For the host's nodes near it, see [Device.MemoryAffinity]. It needs CUDA 12.4.
func (d *Device) NUMANode() (int, error) {
	node, err := getInt[int32](d, nvml.DeviceGetNUMANodeID)
	return int(node), err
}

// CPUAffinity returns the numbers of the CPUs near the GPU, in order. It is for Linux only.
func (d *Device) CPUAffinity(scope AffinityScope) ([]int, error) {
	return d.affinity(scope, nvml.DeviceGetCPUAffinityWithinScope)
}

// MemoryAffinity returns the numbers of the NUMA nodes near the GPU, in order. It is for Linux only.
func (d *Device) MemoryAffinity(scope AffinityScope) ([]int, error) {
	return d.affinity(scope, nvml.DeviceGetMemoryAffinity)
}

func (d *Device) affinity(scope AffinityScope, query func(nvml.Device, uint32, *nvml.ULong, nvml.AffinityScope) error) ([]int, error) {
	const (
		maxCPUs  = 8192 // Linux's limit; runtime.NumCPU leaves out those the process may not use
		wordBits = 8 * int(unsafe.Sizeof(nvml.ULong(0)))
	)
	mask, err := get(d, func(h nvml.Device, out *[maxCPUs / wordBits]nvml.ULong) error {
		return query(h, uint32(len(out)), &out[0], nvml.AffinityScope(scope))
	})
	var members []int
	for i := range maxCPUs {
		if mask[i/wordBits]>>(i%wordBits)&1 != 0 {
			members = append(members, i)
		}
	}
	return members, err
}

// WithCPUAffinity runs fn on the CPUs near the GPU and returns its error. Affinity
// belongs to a thread, so it covers the calling goroutine and none that fn starts.
// Afterwards the thread has the affinity that it had before. It is for Linux only.
func (d *Device) WithCPUAffinity(fn func() error) (err error) {
	if err := d.check(); err != nil {
		return err
	}
	if fn == nil {
		return errors.New("WithCPUAffinity needs a function to run")
	}
	runtime.LockOSThread()
	// NVML's own way to undo this allows every CPU, even under taskset.
	restore, err := saveAffinity()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		if failure := restore(); failure != nil {
			// The thread stays locked, so that no other goroutine inherits its affinity.
			err = errors.Join(err, failure)
			return
		}
		runtime.UnlockOSThread()
	}()
	if err := nvml.DeviceSetCPUAffinity(d.handle); err != nil {
		return err
	}
	return fn()
}
