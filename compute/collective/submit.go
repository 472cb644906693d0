package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/purecuda/purecuda/compute/internal/region"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/cudax/nccl"
)

// share is one rank's calls in a group, and its operation on their stream.
type share struct {
	calls  []call
	op     core.Op
	stream cuda.Stream
}

// submit puts calls, which are of one communicator, on their streams as one of
// NCCL's groups. Locks are taken in order of device: the streams, then the ranks'
// turns, then their handles.
func submit(calls []call) error {
	slices.SortStableFunc(calls, func(a, b call) int {
		return cmp.Compare(a.stream.Device().Ordinal(), b.stream.Device().Ordinal())
	})
	if err := awaitRoom(calls); err != nil {
		return err
	}
	var shares []share
	defer func() {
		for _, s := range slices.Backward(shares) {
			s.op.End()
		}
	}()
	for rest := calls; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].rank == rest[0].rank {
			n++
		}
		if err := checkOwnSends(rest[:n]); err != nil {
			return err
		}
		op, err := begin(shares, rest[0])
		if err != nil {
			return cmp.Or(rest[0].rank.err(), err)
		}
		shares = append(shares, share{calls: rest[:n], op: op})
		if op.Capturing() != shares[0].op.Capturing() {
			return errors.New("the streams of a group must all be captured, or none")
		}
		for i := range n {
			rest[i].bind(op)
		}
		rest = rest[n:]
	}
	err := within(shares, func() error {
		if err := checkAddresses(calls); err != nil {
			return err
		}
		return launch(shares)
	})
	if errors.Is(err, context.Canceled) { // an abort has ended the operation's context
		return cmp.Or(calls[0].rank.err(), err)
	}
	return err
}

// awaitRoom waits for room in the streams after the first, before any of them is locked.
func awaitRoom(calls []call) error {
	for i := 1; i < len(calls); i++ {
		if c := calls[i]; c.stream != calls[i-1].stream {
			op, err := c.stream.BeginContext(c.rank.alive)
			if err != nil {
				return cmp.Or(c.rank.err(), err)
			}
			op.End()
		}
	}
	return nil
}

// begin starts the operation on c's stream, after those of earlier.
func begin(earlier []share, c call) (core.Op, error) {
	if len(earlier) == 0 {
		return c.stream.BeginContext(c.rank.alive)
	}
	return earlier[0].op.Extend(c.rank.alive, c.stream)
}

// within runs fn inside the Do of every share.
func within(shares []share, fn func() error) error {
	if len(shares) == 0 {
		return fn()
	}
	return shares[0].op.Do(func(stream cuda.Stream) error {
		shares[0].stream = stream
		return within(shares[1:], fn)
	})
}

// launch returns once NCCL's own thread has put the work on the streams.
func launch(shares []share) error {
	ranks := make([]*rank, len(shares))
	for i, s := range shares {
		ranks[i] = s.calls[0].rank
		ranks[i].turn.Lock()
		defer ranks[i].turn.Unlock()
	}
	c := ranks[0].communicator
	if err := issue(shares); err != nil {
		return c.fail(err)
	}
	err := c.await(ranks)
	if err != nil {
		c.outlastLaunch(shares)
	}
	return err
}

func issue(shares []share) (err error) {
	local := true
	for _, s := range shares {
		r := s.calls[0].rank
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.isAborted() {
			return ErrAborted
		}
		for i := range s.calls {
			local = local && s.calls[i].local()
		}
	}
	if !local {
		if err := nccl.GroupStart(); err != nil {
			return explain(err)
		}
		defer func() { err = cmp.Or(err, started(nccl.GroupEnd())) }()
	}
	for _, s := range shares {
		for i := 0; i < len(s.calls) && err == nil; i++ {
			err = started(s.calls[i].issue(s.stream))
		}
	}
	return err
}

// launchPatience is many times what NCCL's thread needs to notice an abort.
const launchPatience = time.Second

// outlastLaunch keeps the calls' buffers from being freed after an abort, since NCCL's
// thread may still launch work on them. That is ruled out only once ncclCommAbort has
// returned, which an open graph can delay indefinitely. So it waits for launchPatience,
// and then leaves a goroutine to hold the buffers for the rest of the time.
func (c *communicator) outlastLaunch(shares []share) {
	if closedWithin(c.freed, launchPatience) {
		return
	}
	var kept []*core.Buffer[byte]
	for _, s := range shares {
		for _, each := range s.calls {
			for _, memory := range []core.Memory{each.dst.memory, each.src.memory} {
				if memory == nil {
					continue
				}
				if buffer, err := memory.AsBytes().Retain(); err == nil {
					kept = append(kept, buffer)
				}
			}
		}
	}
	go func() {
		<-c.freed
		for _, buffer := range kept {
			_ = buffer.Close() // there is no caller left
		}
	}()
}

// checkOwnSends checks that what a rank sends to itself, it receives in the same group.
func checkOwnSends(calls []call) error {
	var sent, received []int
	for i := range calls {
		switch c := &calls[i]; {
		case c.peer != c.rank.index:
		case c.kind == send:
			sent = append(sent, c.src.size)
		case c.kind == receive:
			received = append(received, c.dst.size)
		}
	}
	if !slices.Equal(sent, received) {
		return fmt.Errorf("rank %d sends itself messages of %v bytes and receives %v; they must match, in one group", calls[0].rank.index, sent, received)
	}
	return nil
}

// access is the memory that a call reads or writes.
type access struct {
	call       *call
	start, end cuda.DevicePtr
	writes     bool
}

// checkAddresses checks alignment, and that nothing which is written is otherwise used.
func checkAddresses(calls []call) error {
	accesses := make([]access, 0, 8)
	for i := range calls {
		c := &calls[i]
		for j, o := range [...]*operand{&c.dst, &c.src} {
			if o.size == 0 {
				continue
			}
			if c.count > 0 {
				if err := region.Aligned([...]string{"dst", "src"}[j], o.address, o.size/o.length); err != nil {
					return err
				}
			}
			accesses = append(accesses, access{c, o.address, o.address + cuda.DevicePtr(o.size), o == &c.dst})
		}
	}
	slices.SortFunc(accesses, func(a, b access) int { return cmp.Compare(a.start, b.start) })
	for i, a := range accesses {
		for _, b := range accesses[i+1:] {
			if b.start >= a.end {
				break
			}
			switch {
			case !a.writes && !b.writes:
			case a.call != b.call:
				return fmt.Errorf("its %s and %s run side by side, and one writes memory that the other uses", a.call.kind, b.call.kind)
			case !a.call.inPlace():
				return fmt.Errorf("dst and src overlap, and not in a way that %s allows", a.call.kind)
			}
		}
	}
	return nil
}
