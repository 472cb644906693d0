package collective

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/purecuda/purecuda/cudax/nccl"
)

// splitKey names one result of one split.
type splitKey struct {
	parent       *communicator
	split, color int
}

// Split divides the communicator. Every rank calls it, each on its own goroutine,
// once its work on the communicator is done. Those that give the same color, which
// is not negative, get the ranks of a new one, in order of key and then of old rank.
// The caller closes the result, which does not depend on c. If ctx ends first, c is
// aborted.
//
// Calls on communicators that share GPUs can deadlock, unless each GPU runs them in
// the same order, as it does on one stream.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	child, err := c.split(ctx, color, key)
	return child, failed("Split", err)
}

func (c *Comm) split(ctx context.Context, color, key int) (child *Comm, err error) {
	switch err := c.checkWait(ctx); {
	case err != nil:
		return nil, err
	case color < 0 || color > math.MaxInt32:
		return nil, fmt.Errorf("the color is %d, and must be from 0 to %d", color, math.MaxInt32)
	case key < math.MinInt32 || key > math.MaxInt32:
		return nil, fmt.Errorf("the key is %d, and must fit in an int32", key)
	}
	held, err := c.owner.ref.Retain()
	if err != nil {
		return nil, errClosed
	}
	defer held.Close()
	r := c.rank
	err = r.guard(ctx, func() (err error) {
		if child, err = r.split(color, key); err != nil {
			return r.fail(err)
		}
		return nil
	})
	if err != nil && child != nil {
		child.Abort()
		discard(child)
		child = nil
	}
	return child, err
}

func (r *rank) split(color, key int) (child *Comm, err error) {
	r.turn.Lock()
	defer r.turn.Unlock()
	r.splits++
	if err := r.call(func() error {
		r.child = new(nccl.Comm)
		return nccl.CommSplit(r.handle, int32(color), int32(key), r.child, nonBlocking())
	}); err != nil {
		return nil, err
	}
	if err := r.await([]*rank{r}); err != nil {
		return nil, err
	}
	var handle nccl.Comm
	if err := r.call(func() (err error) {
		var index, size int32
		if err := errors.Join(nccl.CommUserRank(*r.child, &index), nccl.CommCount(*r.child, &size)); err != nil {
			return err
		}
		if child, err = enter(splitKey{r.communicator, r.splits, color}, r.context, int(index), int(size)); err == nil {
			handle, r.child = *r.child, nil
		}
		return err
	}); child == nil {
		return nil, err
	}
	child.rank.adopt(handle)
	return child, nil
}

// adopt gives r its handle, or disposes of that if r has been aborted already.
func (r *rank) adopt(handle nccl.Comm) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isAborted() {
		go func() { _ = r.end(handle, nccl.CommAbort) }() // r has the error that matters
		return
	}
	r.handle = handle
}
