package memory

import (
	"errors"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
)

var errEmptyBatch = errors.New("the batch is empty")

// hold acquires m into holds and returns its bytes, which work until holds is released.
func hold(holds *life.Holds, m core.Memory) (*core.Buffer[byte], error) {
	return kargs.Hold[*core.Buffer[byte]](holds, m, 0)
}

// spanOf returns the addresses of a buffer that the caller holds.
func spanOf(b *core.Buffer[byte]) span { return span{kargs.Address[cuda.DevicePtr](b), b.Len()} }

// submitBatch adds work on the buffers in holds to a stream, or returns refusal if
// the stream is capturing.
func submitBatch(stream *core.Stream, holds life.Holds, refusal error, enqueue func(cuda.Stream) error) error {
	op, err := stream.Begin()
	if err != nil {
		return err
	}
	defer op.End()
	if op.Capturing() {
		return refusal
	}
	for _, h := range holds {
		op.Use(bridge.Resource(h))
	}
	return op.Do(enqueue)
}

// isLegacy reports whether stream is a legacy default stream, which the driver's
// batch calls refuse.
func isLegacy(stream *core.Stream) bool {
	return cuda.Stream(bridge.Of[bridge.Stream](stream).Value) == cuda.StreamLegacy
}

// runs is a value for each operation of a batch, as the driver wants them: once
// for each run of equal values, with the index at which the run starts.
type runs[T comparable] struct {
	values []T
	starts []uint64
}

func (r *runs[T]) add(index int, value T) {
	if n := len(r.values); n == 0 || r.values[n-1] != value {
		r.values, r.starts = append(r.values, value), append(r.starts, uint64(index))
	}
}
