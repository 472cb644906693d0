package memory

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/purecuda/purecuda/cuda"
)

// PoolUsage is how many bytes a [Pool] has and has had.
type PoolUsage struct {
	// Used is what its buffers take, and Reserved what it has taken from the
	// system, which includes what it keeps for reuse.
	Used, Reserved int
	// PeakUsed and PeakReserved are the highest values since [Pool.ResetPeaks].
	PeakUsed, PeakReserved int
}

// Reuse says when a [Pool] may give one stream the memory that another freed. A
// new pool allows all three.
type Reuse struct {
	// AfterEvents allows it if the stream has waited for the free.
	AfterEvents bool
	// Opportunistic allows it if the free happens to be done.
	Opportunistic bool
	// AddDependencies allows the driver to make the stream wait for the free.
	AddDependencies bool
}

// withOwnPool keeps the pool open while fn runs. It refuses an imported pool, which
// only the process that made it can change.
func (p *Pool) withOwnPool(fn func(cuda.MemoryPool) error) error {
	return p.withPool(func(d *driverPool) error {
		if d.imported() {
			return errImportedPool
		}
		return fn(d.handle)
	})
}

// readBytes reads an attribute that is a number of bytes.
func readBytes(pool cuda.MemoryPool, attribute cuda.MemPoolAttribute, result *int) error {
	var value uint64
	err := cuda.MemPoolGetAttribute(pool, attribute, unsafe.Pointer(&value))
	*result = int(min(value, math.MaxInt))
	return err
}

func readSwitch(pool cuda.MemoryPool, attribute cuda.MemPoolAttribute, result *bool) error {
	var value int32
	err := cuda.MemPoolGetAttribute(pool, attribute, unsafe.Pointer(&value))
	*result = value != 0
	return err
}

func writeBytes(pool cuda.MemoryPool, attribute cuda.MemPoolAttribute, value uint64) error {
	return cuda.MemPoolSetAttribute(pool, attribute, unsafe.Pointer(&value))
}

func writeSwitch(pool cuda.MemoryPool, attribute cuda.MemPoolAttribute, on bool) error {
	var value int32
	if on {
		value = 1
	}
	return cuda.MemPoolSetAttribute(pool, attribute, unsafe.Pointer(&value))
}

// Usage returns the pool's counters. Like the other attributes and [Pool.Trim],
// it fails for an imported pool, and does not disturb a graph capture.
func (p *Pool) Usage() (usage PoolUsage, err error) {
	err = p.withOwnPool(func(pool cuda.MemoryPool) error {
		return errors.Join(
			readBytes(pool, cuda.MemPoolAttrUsedMemCurrent, &usage.Used),
			readBytes(pool, cuda.MemPoolAttrReservedMemCurrent, &usage.Reserved),
			readBytes(pool, cuda.MemPoolAttrUsedMemHigh, &usage.PeakUsed),
			readBytes(pool, cuda.MemPoolAttrReservedMemHigh, &usage.PeakReserved))
	})
	return usage, err
}

// ResetPeaks starts the peaks of [Pool.Usage] afresh.
func (p *Pool) ResetPeaks() error {
	return p.withOwnPool(func(pool cuda.MemoryPool) error {
		return errors.Join(
			writeBytes(pool, cuda.MemPoolAttrUsedMemHigh, 0),
			writeBytes(pool, cuda.MemPoolAttrReservedMemHigh, 0))
	})
}

// ReleaseThreshold returns what [Pool.SetReleaseThreshold] sets.
func (p *Pool) ReleaseThreshold() (bytes int, err error) {
	err = p.withOwnPool(func(pool cuda.MemoryPool) error {
		return readBytes(pool, cuda.MemPoolAttrReleaseThreshold, &bytes)
	})
	return bytes, err
}

// SetReleaseThreshold lets the driver give the pool's unused memory back to the
// system while the pool has more than this many bytes. It replaces the default, which is to
// give back what has been unused for ten seconds; [math.MaxInt] keeps all of it.
func (p *Pool) SetReleaseThreshold(bytes int) error {
	return p.withOwnPool(func(pool cuda.MemoryPool) error {
		if bytes < 0 {
			return fmt.Errorf("a release threshold cannot be negative, %d", bytes)
		}
		return writeBytes(pool, cuda.MemPoolAttrReleaseThreshold, uint64(bytes))
	})
}

// Reuse returns what [Pool.SetReuse] sets.
func (p *Pool) Reuse() (reuse Reuse, err error) {
	err = p.withOwnPool(func(pool cuda.MemoryPool) error {
		return errors.Join(
			readSwitch(pool, cuda.MemPoolAttrReuseFollowEventDependencies, &reuse.AfterEvents),
			readSwitch(pool, cuda.MemPoolAttrReuseAllowOpportunistic, &reuse.Opportunistic),
			readSwitch(pool, cuda.MemPoolAttrReuseAllowInternalDependencies, &reuse.AddDependencies))
	})
	return reuse, err
}

// SetReuse sets when memory may pass from one stream to another.
func (p *Pool) SetReuse(reuse Reuse) error {
	return p.withOwnPool(func(pool cuda.MemoryPool) error {
		return errors.Join(
			writeSwitch(pool, cuda.MemPoolAttrReuseFollowEventDependencies, reuse.AfterEvents),
			writeSwitch(pool, cuda.MemPoolAttrReuseAllowOpportunistic, reuse.Opportunistic),
			writeSwitch(pool, cuda.MemPoolAttrReuseAllowInternalDependencies, reuse.AddDependencies))
	})
}

// Trim gives unused memory back to the system, but leaves the pool at least keep
// bytes of what it has. A closed buffer counts as unused once its stream has been
// waited for. If other streams were using it, or its stream was full or in use by another
// goroutine, it is freed in the background and can take a moment longer. The driver may keep
// the memory of a shareable pool.
func (p *Pool) Trim(keep int) error {
	return p.withOwnPool(func(pool cuda.MemoryPool) error {
		if keep < 0 {
			return fmt.Errorf("cannot trim a pool to %d bytes", keep)
		}
		return cuda.MemPoolTrimTo(pool, uint64(keep))
	})
}
