package life_test

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// counted returns an open handle and the number of times it has been destroyed.
func counted() (*life.Handle, *atomic.Int32) {
	destroyed := new(atomic.Int32)
	return &life.Handle{Value: 7, Ref: life.New(func() error { destroyed.Add(1); return nil })}, destroyed
}

func TestEveryOrderOfLettingGoDestroysOnceAndLast(t *testing.T) {
	for order := range 27 {
		h, destroyed := counted()
		require.NoError(t, h.Acquire("thing"))
		retained, err := h.Retain("thing")
		require.NoError(t, err)
		assert.Equal(t, h.Value, retained.Value)
		steps := []func() error{h.Ref.Close, retained.Ref.Close, sync.OnceValue(func() error { h.Ref.Release(); return nil })}
		taken := map[int]bool{}
		for _, step := range []int{order % 3, order / 3 % 3, order / 9, 0, 1, 2} {
			require.NoError(t, steps[step]())
			taken[step] = true
			assert.EqualValues(t, len(taken)/3, destroyed.Load(), "order %d", order)
			assert.Equal(t, !taken[0], h.Usable())
			assert.Equal(t, !taken[1], retained.Usable())
		}
	}
}

func TestClosedHandles(t *testing.T) {
	closed, _ := counted()
	require.NoError(t, closed.Ref.Close())
	for _, h := range []*life.Handle{nil, {}, {Ref: new(life.Ref)}, {Ref: closed.Ref, Lent: true}, closed} {
		assert.False(t, h.Usable())
		assert.EqualError(t, h.Acquire("stream"), "the stream is closed or nil")
		_, err := h.Retain("stream")
		assert.ErrorIs(t, err, life.ErrClosed)
	}
	assert.NoError(t, (*life.Ref)(nil).Close())
	assert.NoError(t, new(life.Ref).Close())
}

func TestForeverIgnoresClose(t *testing.T) {
	h := life.Handle{Ref: life.Forever()}
	require.NoError(t, h.Ref.Close())
	require.NoError(t, h.Acquire("thing"))
	h.Ref.Release()
	assert.True(t, h.Usable())
}

func TestLentHandleWorksWhileTheObjectLives(t *testing.T) {
	h, destroyed := counted()
	var holds life.Holds
	require.NoError(t, holds.Acquire(h, "thing"))
	require.NoError(t, h.Ref.Close())
	require.ErrorIs(t, holds.Acquire(h, "thing"), life.ErrClosed)
	lent := life.Handle{Ref: h.Ref, Lent: true}
	require.NoError(t, holds.Acquire(&lent, "thing"))

	clone := holds.Clone()
	holds.Release()
	holds.Release()
	assert.Len(t, clone, 2)
	assert.Zero(t, destroyed.Load())
	clone.Release()
	assert.EqualValues(t, 1, destroyed.Load())
	assert.False(t, lent.Usable())
}

func TestCloseRacingWithUsers(t *testing.T) {
	for range 300 {
		h, destroyed := counted()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				for h.Acquire("thing") == nil {
					runtime.Gosched()
					assert.Zero(t, destroyed.Load())
					h.Ref.Release()
				}
			})
			wg.Go(func() { assert.NoError(t, h.Ref.Close()) })
		}
		wg.Wait()
		require.EqualValues(t, 1, destroyed.Load())
	}
}

func TestFailureGoesToCloseOrElseToTheWarningHandler(t *testing.T) {
	var warnings []error
	life.SetWarningHandler(func(err error) { warnings = append(warnings, err) })
	defer life.SetWarningHandler(nil)
	failure := errors.New("failure")
	fail := func() error { return failure }

	direct := life.New(fail)
	assert.Equal(t, failure, direct.Close())
	assert.NoError(t, direct.Close())
	assert.Empty(t, warnings)

	held := life.New(fail)
	held.Hold()
	assert.NoError(t, held.Close())
	held.Release()
	life.Warn(nil)
	assert.Equal(t, []error{failure}, warnings)
}

func TestCallbackCannotAcquireAndDestroysElsewhere(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	inCallback := make(chan bool, 1)
	h := life.Handle{Ref: life.New(func() error { inCallback <- cthread.InCallback(); return nil })}
	cthread.RunCallback(func() {
		assert.ErrorIs(t, h.Acquire("thing"), cthread.ErrInCallback)
		assert.NoError(t, h.Ref.Close())
		assert.False(t, <-inCallback)
	})
}

func TestHoldingAllocatesNothing(t *testing.T) {
	h, _ := counted()
	var holds life.Holds
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		_ = holds.Acquire(h, "thing")
		holds.Release()
	}))
}

func TestTrackListsLiveObjectsWithTheirStacks(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	earlier, _ := counted()
	profile := life.Track()
	h, _ := counted()
	require.NoError(t, earlier.Ref.Close())
	h.Ref.Hold()
	require.NoError(t, h.Ref.Close())
	assert.Equal(t, 1, profile.Count())
	var text strings.Builder
	require.NoError(t, profile.WriteTo(&text, 1))
	assert.Contains(t, text.String(), "life_test.counted")
	h.Ref.Release()
	assert.Zero(t, profile.Count())
}
