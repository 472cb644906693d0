package core_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// Each stream here uses a buffer of the one before, and waits for that one's work. If
// a closed stream remembered either, the last buffer would keep every stream there was.
func TestStandInClosedStreamsDoNotKeepEachOther(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x := r.floats(1)
		var paused []cuda.Stream // the newest few, as in a server that is never idle
		defer func() {
			for _, handle := range paused {
				r.Resume(handle)
			}
			require.NoError(t, x.Close())
		}()
		handOn := func(streams int) {
			for range streams {
				s, err1 := r.dev.NewStream(nil)
				paused = append(paused, handleOf(s))
				r.Pause(handleOf(s))
				y, err2 := core.Alloc[float32](s, 1)
				require.NoError(t, errors.Join(err1, err2, y.CopyFrom(s, x), x.Close(), s.Close()))
				if x = y; len(paused) > 4 {
					r.Resume(paused[0])
					paused = paused[1:]
				}
			}
		}
		const streams = 1000
		handOn(streams)
		r.eventually(func() bool { return len(r.Live("Event")) < 20 }, "the work is done")
		before := liveHeap()
		handOn(streams)
		r.eventually(func() bool { return liveHeap()-before < streams*500 }, "far less than a stream's 2 kB stays of each")
	})
}
