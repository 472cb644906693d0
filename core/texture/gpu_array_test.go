package texture_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestGPUCopies(t *testing.T) { checkCopies(t, coretest.Stream(t)) }

func TestGPUHostBuffers(t *testing.T) { checkHostBuffers(t, coretest.Stream(t)) }

func TestGPULevels(t *testing.T) { checkLevels(t, coretest.Stream(t)) }

func TestGPUOutOfMemory(t *testing.T) {
	stream := coretest.Stream(t)
	_, err := texture.NewArray[float32](stream.Context(), size(4096, 4096, 4096), &arrayOptions{Channels: 2})
	assert.ErrorIs(t, err, core.ErrOutOfMemory)
	assert.Equal(t, []float32{3}, contents(t, stream, filled(t, stream, size(1, 0, 0), nil, []float32{3})))
}

// eachElement is a launch of one block for each element.
func eachElement(s shape) core.LaunchConfig {
	return core.LaunchConfig{Grid: core.Dim3{X: s.Width, Y: max(s.Height, 1), Z: max(s.Depth, 1)}, Block: core.Dim3{X: 1}}
}

// updated is what the update kernels make of data.
func updated(data []uint32) []uint32 {
	result := make([]uint32, len(data))
	for i, v := range data {
		result[i] = 2*v + uint32(i)
	}
	return result
}

func closeEach(closers ...io.Closer) (err error) {
	for _, closer := range closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

func (g gpu) checkSurface(array *texture.Array[uint32]) {
	t := g.t
	t.Helper()
	data, rank := noise[uint32](array.Len()), len(picture{shape: array.Shape()}.extents())
	require.NoError(t, array.CopyFromHost(g.stream, data))
	surface := coretest.Keep(texture.NewSurface(array))(t)
	require.NoError(t, g.kernel(fmt.Sprint("update", rank)).Launch(g.stream, eachElement(array.Shape()), surface))
	assert.Equal(t, updated(data), contents(t, g.stream, array), array)
}

func TestGPUSurfaces(t *testing.T) {
	g, writable := onGPU(t), &arrayOptions{Surface: true}
	for _, s := range []shape{size(33, 0, 0), size(33, 9, 0), size(9, 5, 3)} {
		g.checkSurface(coretest.Keep(texture.NewArray[uint32](g.stream.Context(), s, writable))(t))
	}
	mipmap := coretest.Keep(texture.NewMipmap[uint32](g.stream.Context(), size(32, 32, 0), 3, writable))(t)
	g.checkSurface(coretest.Keep(mipmap.Level(2))(t))
}

func TestGPUGreenContext(t *testing.T) {
	gputest.NeedDriver(t, 12, 5)
	g := onGPU(t)
	all, err := g.stream.Device().SMs()
	require.NoError(t, err)
	parts, _, err := all.Split(core.SMGroup{Count: all.MinGroup()})
	require.NoError(t, err)
	green := coretest.Keep(g.stream.Device().NewGreenContext(parts, nil))(t)
	g.stream = coretest.Keep(green.NewStream(nil))(t)
	g.checkSurface(coretest.Keep(texture.NewArray[uint32](green, size(8, 8, 0), &arrayOptions{Surface: true}))(t))
}

// pipeline copies a buffer to an array, updates that through a surface, and reads
// it through a texture.
type pipeline struct {
	submit func() error
	close  func() error // everything but out
	out    *core.Buffer[point]
}

// pipelineResult is what the second and the last of 1 to 6 become.
var pipelineResult = []point{{5}, {17}}

func (g gpu) pipeline() pipeline {
	t, stream := g.t, g.stream
	array := coretest.Keep(texture.NewArray[uint32](stream.Context(), size(3, 2, 0), &arrayOptions{Surface: true}))(t)
	surface, tex := coretest.Keep(texture.NewSurface(array))(t), coretest.Keep(texture.New(array, nil))(t)
	data := coretest.Keep(core.Upload(stream, []uint32{1, 2, 3, 4, 5, 6}))(t)
	points := coretest.Keep(core.Upload(stream, []point{{1.5, 0.5}, {2.5, 1.5}}))(t)
	out := coretest.Keep(core.Upload(stream, make([]point, 2)))(t)
	update, read := g.kernel("update2"), g.kernel("sample2unsigned")
	gputest.Sync(t, stream)
	return pipeline{out: out, submit: func() error {
		return errors.Join(
			array.CopyFrom(stream, data),
			update.Launch(stream, eachElement(array.Shape()), surface),
			read.Launch(stream, core.Grid1D(2, 2), tex, points, out, int32(2)),
		)
	}, close: func() error { return closeEach(array, surface, tex, data, points) }}
}

func TestGPUCloseWhileQueued(t *testing.T) {
	g := onGPU(t)
	p := g.pipeline()
	// A first run lets the driver set up whatever would wait for a paused stream.
	require.NoError(t, errors.Join(p.submit(), p.out.Fill(g.stream, point{})))
	gputest.Sync(t, g.stream)

	resume := gputest.Pause(t, g.stream)
	require.NoError(t, p.submit())
	require.NoError(t, p.close())
	testenv.AwaitBlocked(t)
	resume()
	assert.Equal(t, pipelineResult, coretest.Download(t, g.stream, p.out))
}

func TestGPUCapture(t *testing.T) {
	g := onGPU(t)
	p := g.pipeline()
	other := filled(t, g.stream, size(1, 0, 0), nil, []float32{1})
	captured := coretest.Keep(graph.Capture(g.stream, func(*graph.Builder) error {
		assert.ErrorIs(t, other.CopyFromHost(g.stream, []float32{2}), core.ErrCapturing)
		assert.ErrorIs(t, other.CopyToHost(g.stream, make([]float32, 1)), core.ErrCapturing)
		return errors.Join(p.submit(), p.close(), other.Close())
	}, nil))(t)
	exec := coretest.Keep(captured.Instantiate(nil))(t)
	require.NoError(t, captured.Close())
	for range 2 {
		require.NoError(t, errors.Join(p.out.Fill(g.stream, point{}), exec.Launch(g.stream)))
		assert.Equal(t, pipelineResult, coretest.Download(t, g.stream, p.out))
	}
}
