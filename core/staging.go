package core

import (
	"context"
	"errors"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/core/internal/transfer"
	"github.com/purecuda/purecuda/cuda"
)

// chunkPool is pinned memory for copies of Go slices, in chunks of one size. They
// are allocated when first needed, and kept for the life of the process.
//
// A chunk is taken until the stream has reached its copy, so streams with long
// work must not get them all. No stream has more than chunksPerStream. The second
// half is a reserve, for one copy of each stream, which first waits for that stream.
type chunkPool struct {
	index  int // in queue.staging
	size   int
	places *semaphore

	mu   sync.Mutex
	idle []*chunk // last in, first out, so that few are ever allocated
}

const chunksPerStream = 16

// At most 128 MiB is pinned: 16 in small chunks and 112 in large.
var (
	smallChunks = &chunkPool{index: 0, size: 64 << 10, places: newSemaphore(256)}
	largeChunks = &chunkPool{index: 1, size: 2 << 20, places: newSemaphore(56)}
)

// chunkShare limits what one stream has of a pool: in all, and of its reserve.
type chunkShare struct{ all, reserve *semaphore }

func newChunkShare() (*chunkShare, error) {
	return &chunkShare{newSemaphore(chunksPerStream), newSemaphore(1)}, nil
}

type chunk struct {
	pool     *chunkPool // nil for ordinary memory
	memory   unsafe.Pointer
	share    *chunkShare // of the stream that has it
	reserved bool        // it has share.reserve
}

// take returns a staging buffer for the copy c, which the caller releases. It is pinned unless
// pinned memory has run out, or the caller is in a Do or a green context.
func (p *chunkPool) take(ctx context.Context, c *hostCopy) (*chunk, error) {
	q := c.stream.queue
	if q.context.callerIsAwaited() { // those that have chunks may be waiting for the caller
		return ordinaryChunk(ctx, c)
	}
	share, err := q.staging[p.index].get(newChunkShare)
	if err == nil {
		err = share.all.acquire(ctx)
	}
	if err != nil {
		return nil, err
	}
	reserved, err := p.takePlace(ctx, c, share.reserve)
	if err != nil {
		share.all.release()
		return nil, err
	}
	taken := p.pop()
	if taken.share, taken.reserved = share, reserved; taken.memory != nil {
		return taken, nil
	}
	// Pinning memory waits for any call that other code has blocked in the driver.
	taken, err = stopped.Detach(ctx, taken.allocator(q.context.dev), (*chunk).release)
	if errors.Is(err, ErrOutOfMemory) {
		return ordinaryChunk(ctx, c)
	}
	return taken, err
}

// takePlace takes one of p.places, and reports whether it has acquired reserve for that.
func (p *chunkPool) takePlace(ctx context.Context, c *hostCopy, reserve *semaphore) (reserved bool, err error) {
	half := p.places.limit / 2
	if p.places.tryAcquire(half) {
		return false, nil
	}
	if err := reserve.acquire(ctx); err != nil {
		return false, err
	}
	if !p.places.tryAcquire(half) {
		if err = c.stream.awaitTurn(ctx, c.memory.Use); err == nil {
			err = p.places.acquire(ctx)
		}
		reserved = err == nil
	}
	if !reserved {
		reserve.release()
	}
	return reserved, err
}

// ordinaryChunk returns Go memory to use as a chunk, once c's stream has done its
// work. The driver then has nothing to wait for.
func ordinaryChunk(ctx context.Context, c *hostCopy) (*chunk, error) {
	if err := c.stream.awaitTurn(ctx, c.memory.Use); err != nil {
		return nil, err
	}
	return &chunk{memory: unsafe.Pointer(unsafe.SliceData(make([]byte, len(c.host))))}, nil
}

func (p *chunkPool) pop() *chunk {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(p.idle)
	if n == 0 {
		return &chunk{pool: p}
	}
	last := p.idle[n-1]
	p.idle = p.idle[:n-1]
	return last
}

// allocator returns a function that allocates k's pinned memory in dev's primary context, which is
// never destroyed. On failure the function releases k.
func (k *chunk) allocator(dev *Device) func() (*chunk, error) {
	return func() (*chunk, error) {
		var memory unsafe.Pointer
		primary, err := dev.Context()
		if err == nil {
			err = primary.do(func() error { return cuda.MemHostAlloc(&memory, uint64(k.pool.size), cuda.MemHostAllocPortable) })
		}
		if k.memory = memory; err != nil {
			k.release()
			return nil, err
		}
		return k, nil
	}
}

func (k *chunk) release() {
	p, share, reserved := k.pool, k.share, k.reserved
	if p == nil {
		return
	}
	if k.memory != nil {
		p.mu.Lock()
		p.idle = append(p.idle, k)
		p.mu.Unlock()
	}
	p.places.release()
	share.all.release()
	if reserved {
		share.reserve.release()
	}
}

// releaseAfter releases k in the background, once the work so far on t is done.
// m, if not nil, is a held marker after the last work that uses k.
func (k *chunk) releaseAfter(t *timeline, m *marker) {
	last := t.Begun()
	go func() {
		if m == nil || !finishedOrWarn(m.context.await(context.Background(), m, true)) {
			t.Outlast(last.Position)
		}
		k.release()
	}()
}

// stage makes a copy that fits in one chunk.
func (c hostCopy) stage(ctx context.Context) error {
	pool, q := smallChunks, c.stream.queue
	if len(c.host) > pool.size {
		pool = largeChunks
	}
	k, err := pool.take(ctx, &c)
	if err != nil {
		return err
	}
	bytes := unsafe.Slice((*byte)(k.memory), len(c.host))
	if c.way == transfer.ToDevice {
		c.move(bytes)
	}
	var m *marker
	if q.timeline.mustDetach(ctx) {
		m, err = c.detachChunk(ctx, k)
	} else {
		m, err = c.submitChunk(ctx, k)
	}
	switch {
	case err != nil:
		return err
	case c.way == transfer.ToDevice:
		k.releaseAfter(q.timeline, m)
		return nil
	case m != nil:
		if err := q.context.await(ctx, m, q.options.BlockingSync); err != nil {
			k.releaseAfter(q.timeline, nil)
			return err
		}
	}
	c.move(bytes)
	k.release()
	return nil
}

// submitChunk is submit for k, which it disposes of on failure.
func (c hostCopy) submitChunk(ctx context.Context, k *chunk) (*marker, error) {
	m, err := c.submit(ctx, k)
	if err != nil {
		k.releaseAfter(c.stream.queue.timeline, nil)
	}
	return m, err
}

func (c hostCopy) detachChunk(ctx context.Context, k *chunk) (*marker, error) {
	return stopped.Detach(ctx,
		func() (*marker, error) { return c.submitChunk(ctx, k) },
		func(m *marker) { k.releaseAfter(c.stream.queue.timeline, m) })
}
