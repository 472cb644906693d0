package memory

import (
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/bridge"
)

// checkStream returns the error for using a stream now, if there is one.
func checkStream(stream *core.Stream) error {
	return bridge.WithQueue(stream, func(bridge.Queue) error { return nil })
}

// releaseAfter runs release once the stream's work so far is done. See [bridge.Queue.After].
func releaseAfter(stream *core.Stream, release func() error) error {
	return bridge.WithQueue(stream, func(q bridge.Queue) error { return q.After(release) })
}
