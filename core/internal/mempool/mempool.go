// Package mempool decides when the driver's memory pools give back what they
// keep for reuse: once it has not been needed for a while, and when an
// allocation fails.
package mempool

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// A pool keeps the most that it has needed in this many intervals.
const intervals = 10

// Interval is a tenth of the time for which unused memory is kept. Tests shorten it.
var Interval = time.Second

// AwaitFrees is set by package core. It waits for the streams on which memory has
// been freed, since a pool gives back only what a wait has shown to be unused.
var AwaitFrees func(context.Context) error

// keepAll is the release threshold of a pool that this package trims.
const keepAll = math.MaxUint64

// Pool counts the use of one of the driver's pools. A nil *Pool counts nothing.
type Pool struct {
	handle     cuda.MemoryPool
	used, peak atomic.Int64 // bytes; the peak is that of this interval

	// These are set for a pool that can be destroyed; see Close.
	ref   *life.Ref // held by each free that has been put off
	frees order.Use

	// These are guarded by mu.
	peaks [intervals]int64
	kept  int64 // the highest peak since it was last trimmed
	ours  bool  // the threshold was set here
}

var (
	mu       sync.Mutex
	pools    sync.Map // cuda.MemoryPool → *Pool
	trimming atomic.Bool
)

// Manage tells a pool to keep freed memory for reuse, and takes over giving it
// back, unless someone has set a release threshold. By default every wait would
// hand all of it back to the system. destroy is nil for one of the driver's own.
func Manage(handle cuda.MemoryPool, destroy func() error) error {
	mu.Lock()
	defer mu.Unlock()
	if Find(handle) != nil {
		return nil
	}
	var threshold uint64
	if err := cuda.MemPoolGetAttribute(handle, cuda.MemPoolAttrReleaseThreshold, unsafe.Pointer(&threshold)); err != nil {
		return err
	}
	p := &Pool{handle: handle, ours: threshold == 0}
	if p.ours {
		threshold = keepAll
		if err := cuda.MemPoolSetAttribute(handle, cuda.MemPoolAttrReleaseThreshold, unsafe.Pointer(&threshold)); err != nil {
			return err
		}
	}
	if destroy != nil {
		p.frees = order.Whole().With(order.Unordered)
		p.ref = life.Untracked(func() error {
			return life.AfterUse(p.frees, func() error {
				mu.Lock()
				pools.Delete(handle)
				mu.Unlock()
				return destroy()
			})
		})
	}
	pools.Store(handle, p)
	return nil
}

// Close destroys a pool with no buffers left, once their frees are done. The driver would
// otherwise finish the job inside a later wait, perhaps other code's, and can hang there.
func (p *Pool) Close() error { return p.ref.Close() }

// AppendFree appends the use by which Close can wait for a free.
func (p *Pool) AppendFree(uses []order.Use) []order.Use {
	if p == nil || p.ref == nil {
		return uses
	}
	return append(uses, p.frees)
}

// Later returns free, for a caller that puts it off. The pool lasts until it has run.
func (p *Pool) Later(free func() error) func() error {
	if p == nil || p.ref == nil {
		return free
	}
	p.ref.Hold()
	return func() error {
		defer p.ref.Release()
		return free()
	}
}

// Find returns a managed pool, or nil.
func Find(handle cuda.MemoryPool) *Pool {
	found, _ := pools.Load(handle)
	p, _ := found.(*Pool)
	return p
}

// Add counts an allocation, or with a negative size a free. A graph's memory is in no pool, but a
// free of it after the capture looks like any other, so the count can drift below the truth.
func (p *Pool) Add(size int) {
	if p == nil {
		return
	}
	if used := p.used.Add(int64(size)); used > p.peak.Load() {
		p.peak.Store(used)
	}
	if size < 0 && !trimming.Load() && !trimming.Swap(true) {
		go trimUnused()
	}
}

func each(visit func(*Pool)) {
	mu.Lock()
	defer mu.Unlock()
	for _, p := range pools.Range {
		visit(p.(*Pool))
	}
}

// trimUnused runs for as long as some pool keeps more than is in use.
func trimUnused() {
	for tick := 0; ; tick++ {
		time.Sleep(Interval)
		due := false
		each(func(p *Pool) {
			p.peaks[tick%intervals] = p.peak.Swap(p.used.Load())
			p.kept = max(p.kept, p.needed())
			due = due || p.kept > p.needed()
		})
		if due {
			seen := awaitFrees(0)
			each(func(p *Pool) {
				if keep := p.needed(); p.kept > keep {
					life.Warn(relaxed.Do(func() error { return p.trimUnlessSet(max(0, keep-p.used.Load())) }))
					if seen {
						p.kept = keep
					}
				}
			})
		}
		trimming.Store(false)
		spare := false
		each(func(p *Pool) { spare = spare || max(p.kept, p.peak.Load()) > p.used.Load() })
		if !spare || trimming.Swap(true) {
			return
		}
	}
}

func (p *Pool) needed() int64 { return max(slices.Max(p.peaks[:]), p.peak.Load()) }

// trimUnlessSet leaves the pool spare bytes beyond those in use. It asks the driver how many that
// is, since only the changes in p.used are exact.
func (p *Pool) trimUnlessSet(spare int64) error {
	var threshold, used uint64
	err := errors.Join(
		cuda.MemPoolGetAttribute(p.handle, cuda.MemPoolAttrReleaseThreshold, unsafe.Pointer(&threshold)),
		cuda.MemPoolGetAttribute(p.handle, cuda.MemPoolAttrUsedMemCurrent, unsafe.Pointer(&used)))
	if err == nil && p.ours && threshold == keepAll {
		err = cuda.MemPoolTrimTo(p.handle, used+uint64(spare))
	}
	if errors.Is(err, cuda.ErrContextLost) {
		return nil
	}
	return err
}

// awaitFrees reports whether the frees are done within patience. It always allows
// time to notice those that are done already.
func awaitFrees(patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), max(patience, 50*time.Millisecond))
	defer cancel()
	err := AwaitFrees(ctx)
	if err == nil || errors.Is(err, cuda.ErrContextLost) {
		return true
	}
	if !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, bridge.ErrCapturing) {
		life.Warn(err)
	}
	return false
}

func trimAll() {
	each(func(p *Pool) { life.Warn(relaxed.Do(func() error { return cuda.MemPoolTrimTo(p.handle, 0) })) })
}

// reclaimPatience is how long a failed allocation waits for frees that are
// themselves waiting for the GPU.
const reclaimPatience = 3 * time.Second

// reclaiming lets the allocations that fail together share one collection.
var reclaiming struct {
	sync.Mutex
	begun atomic.Uint64
}

// Retry calls allocate. If that runs out of memory, it collects forgotten
// buffers, trims every pool and calls it once more, unless ctx ends first.
func Retry(ctx context.Context, allocate func() error) error {
	err := allocate()
	if err == nil || !errors.Is(err, cuda.ErrOutOfMemory) {
		return err
	}
	if err := stopped.Run(ctx, reclaim, func() {}); err != nil {
		return err
	}
	if err = allocate(); errors.Is(err, cuda.ErrOutOfMemory) {
		trimAll() // a pool that runs out has first taken all that the device had left
	}
	return err
}

func reclaim() {
	before := reclaiming.begun.Load()
	reclaiming.Lock()
	defer reclaiming.Unlock()
	if !reclaiming.begun.CompareAndSwap(before, before+1) {
		return
	}
	deadline := time.Now().Add(reclaimPatience)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	life.Collect(ctx)
	awaitFrees(time.Until(deadline))
	trimAll()
}

var freeing sync.Mutex

// Unpooled runs free, which gives memory that is in no pool back to the driver.
// That can wait for the whole device, so one thread at a time does it.
func Unpooled(free func() error) error {
	freeing.Lock()
	defer freeing.Unlock()
	return free()
}

// CheckSize refuses a size that no memory resource allocates.
func CheckSize(size int) error {
	if size <= 0 {
		return fmt.Errorf("cannot allocate %d bytes", size)
	}
	return nil
}
