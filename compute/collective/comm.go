package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cudax/nccl"
)

// Comm is one rank of a communicator. Its methods are safe from any goroutine, but
// all ranks must make their calls in one order, which goroutines that race do not.
type Comm struct {
	rank  *rank
	owner *owner
	group *group // not nil if it only collects calls for [Group]
}

// owner is the user's claim on a rank. Only a Comm reaches it, so the garbage
// collector can close one that is forgotten.
type owner struct {
	ref    *core.Ref
	closed atomic.Bool
}

// New makes a communicator that has all its ranks in this process, and returns them
// in order: one for each of devices, or with none, for every GPU. The caller closes
// them all. If ctx ends first, New gives up.
func New(ctx context.Context, devices ...*core.Device) ([]*Comm, error) {
	comms, err := newLocal(ctx, devices)
	return comms, failed("New", err)
}

func newLocal(ctx context.Context, devices []*core.Device) (_ []*Comm, err error) {
	if len(devices) == 0 {
		if devices, err = core.Devices(); err != nil {
			return nil, err
		}
	}
	primaries, err := primariesOf(ctx, devices)
	if err != nil {
		return nil, err
	}
	id, err := NewID()
	if err != nil {
		return nil, err
	}
	return join(ctx, id, primaries, 0, len(devices))
}

// Join makes device the given rank, from 0 to size-1, of the communicator that
// meets at id. It waits until every rank has joined, or until ctx ends; after that
// ctx has no effect. The caller closes the result. The other ranks may be programs
// in any language that use the same version of NCCL.
func Join(ctx context.Context, device *core.Device, id ID, rank, size int) (*Comm, error) {
	comms, err := joinOne(ctx, device, id, rank, size)
	if err != nil {
		return nil, failed("Join", err)
	}
	return comms[0], nil
}

func joinOne(ctx context.Context, device *core.Device, id ID, rank, size int) ([]*Comm, error) {
	switch {
	case id == ID{}:
		return nil, errZeroID
	case size < 1 || size > math.MaxInt32:
		return nil, fmt.Errorf("the size is %d, and must be from 1 to %d", size, math.MaxInt32)
	case rank < 0 || rank >= size:
		return nil, fmt.Errorf("the rank is %d, and must be from 0 to %d", rank, size-1)
	}
	primaries, err := primariesOf(ctx, []*core.Device{device})
	if err != nil {
		return nil, err
	}
	return join(ctx, id, primaries, rank, size)
}

// primariesOf checks what New and Join have in common, and starts the devices.
func primariesOf(ctx context.Context, devices []*core.Device) ([]*core.Context, error) {
	switch {
	case ctx == nil:
		return nil, errNilContext
	case len(devices) == 0:
		return nil, errors.New("there is no GPU")
	}
	primaries := make([]*core.Context, len(devices))
	for i, device := range devices {
		var err error
		if primaries[i], err = device.Context(); err != nil {
			return nil, err
		}
		if slices.Contains(devices[:i], device) {
			return nil, fmt.Errorf("%v is given twice, and each rank needs a GPU of its own", device)
		}
	}
	return primaries, checkLibrary()
}

func nonBlocking() *nccl.Config {
	config := nccl.NewConfig()
	config.Blocking = 0
	return &config
}

// join makes one rank in each of primaries, numbered from first.
func join(ctx context.Context, id ID, primaries []*core.Context, first, size int) (comms []*Comm, err error) {
	var ranks []*rank
	for i := 0; i < len(primaries) && err == nil; i++ {
		var comm *Comm
		if comm, err = enter(id, primaries[i], first+i, size); err == nil {
			comms, ranks = append(comms, comm), append(ranks, comm.rank)
		}
	}
	if len(ranks) == 0 {
		return nil, err
	}
	c := ranks[0].communicator
	if err == nil {
		err = c.guard(ctx, func() error {
			for _, r := range ranks {
				if err := r.call(func() error {
					return nccl.CommInitRankConfig(&r.handle, int32(size), nccl.UniqueID{Internal: id.raw}, int32(r.index), nonBlocking())
				}); err != nil {
					return err
				}
			}
			return c.await(ranks)
		})
	}
	if err != nil {
		err = c.fail(err)
		discard(comms...)
		return nil, err
	}
	return comms, nil
}

// discard closes the ranks of an aborted communicator without waiting for NCCL.
func discard(comms ...*Comm) {
	go func() {
		for _, comm := range comms {
			_ = comm.Close() // the caller has the error that matters
		}
	}()
}

func (c *Comm) usable() error {
	if c == nil || c.owner == nil || c.owner.closed.Load() {
		return errClosed
	}
	return nil
}

// Rank returns the number of this rank, from 0 to Size-1.
func (c *Comm) Rank() int {
	if c == nil || c.rank == nil {
		return 0
	}
	return c.rank.index
}

// Size returns the number of ranks in the communicator.
func (c *Comm) Size() int {
	if c == nil || c.rank == nil {
		return 0
	}
	return c.rank.size
}

// Device returns the GPU of this rank.
func (c *Comm) Device() *core.Device {
	if c == nil || c.rank == nil {
		return nil
	}
	return c.rank.context.Device()
}

// Err returns nil while the communicator works, and otherwise an error that matches
// [ErrAborted] or [core.ErrClosed]. It does not wait.
func (c *Comm) Err() error {
	if err := c.usable(); err != nil {
		return err
	}
	return c.rank.err()
}

// Abort aborts the communicator in this process, as an ended context would, and does
// not wait. Use it when a rank will not make a call that the others wait for. It
// must still be closed.
func (c *Comm) Abort() {
	if c != nil && c.rank != nil {
		_ = c.rank.fail(fmt.Errorf("rank %d called Abort", c.rank.index))
	}
}

// Close gives up the rank. Work already added still runs, and a graph that has
// captured some keeps the rank until it is closed too. If nothing does, closing the
// last rank in this process waits, five seconds at most, for NCCL to send what it
// still has. So wait for the streams and call Close before the process exits.
func (c *Comm) Close() error {
	if c == nil || c.owner == nil || c.group != nil || c.owner.closed.Swap(true) {
		return nil
	}
	return failed("Close", c.owner.ref.Close())
}

// checkWait checks the arguments of a method that waits for the other ranks.
func (c *Comm) checkWait(ctx context.Context) error {
	switch err := c.usable(); {
	case err != nil:
		return err
	case c.group != nil:
		return errors.New("it waits for the other ranks, and so cannot be in a group")
	case ctx == nil:
		return errNilContext
	}
	return nil
}
