package glinterop

import (
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

func notCapturable(doing string) error {
	return bridge.NotCapturable(doing+" an OpenGL object", "map it before the capture and unmap it after")
}

// lent returns a held stream as one that works whoever closes it.
func lent(s *bridge.Stream) *core.Stream { return s.Queue.Stream().(*core.Stream) }

// submit runs enqueue, which a graph cannot record, on a held stream. It comes after
// all work on memory, and before any that follows.
func submit(s *bridge.Stream, doing string, memory order.Use, enqueue func(cuda.Stream) error) error {
	op, err := lent(s).Begin()
	if err != nil {
		return err
	}
	defer op.End()
	if op.Capturing() {
		return notCapturable(doing)
	}
	op.Use(bridge.Resource(life.Handle{Ref: s.Ref, Use: memory.With(order.Lifetime)}))
	return op.Do(enqueue)
}
