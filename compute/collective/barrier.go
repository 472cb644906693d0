package collective

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/core"
)

// Barrier waits until every rank has called it and finished the work on the stream
// that it gave. If it returns nil, no rank was aborted before finishing that work.
// If ctx ends first, the communicator is aborted. It cannot be captured.
func (c *Comm) Barrier(ctx context.Context, stream *core.Stream) error {
	err := c.checkWait(ctx)
	if err == nil {
		stream, err = c.rank.checkStream(stream)
	}
	if err == nil {
		err = c.rank.guard(ctx, func() error { return c.barrier(ctx, stream) })
	}
	return failed("Barrier", err)
}

func (c *Comm) barrier(ctx context.Context, stream *core.Stream) (err error) {
	if err := stream.Sync(ctx); err != nil {
		return err
	}
	// An aborted rank can pass on whatever was in NCCL's buffers. So each rank gives a
	// value that those are unlikely to hold, and checks the others'.
	r := c.rank
	r.turn.Lock()
	r.barriers++
	token := r.barriers * 0x9e3779b97f4a7c15
	r.turn.Unlock()
	tokens := make([]uint64, r.size)
	tokens[r.index] = token
	all, err := core.UploadContext(ctx, stream, tokens)
	if err != nil {
		return r.fail(err)
	}
	defer func() { err = errors.Join(err, all.Close()) }()
	own, err := all.Slice(r.index, r.index+1)
	if err == nil {
		err = AllGather(ctx, stream, all, own, c)
	}
	if err == nil {
		err = all.CopyToHostContext(ctx, stream, tokens)
	}
	if i := slices.IndexFunc(tokens, func(t uint64) bool { return t != token }); err == nil && i >= 0 {
		err = fmt.Errorf("rank %d did not reach the barrier", i)
	}
	if err != nil {
		return r.fail(err)
	}
	return nil
}
