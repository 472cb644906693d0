package core_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
)

func TestGroupClosesAllNewestFirst(t *testing.T) {
	var g core.Group
	var closed []int
	stuck := errors.New("stuck")
	for i, result := range []error{nil, stuck, nil} {
		g.Add(core.NewRef(func() error { closed = append(closed, i); return result }), nil)
	}
	assert.NoError(t, g.Err())
	assert.ErrorIs(t, g.Close(), stuck)
	assert.NoError(t, g.Close())
	assert.Equal(t, []int{2, 1, 0}, closed)
	assert.ErrorIs(t, g.Err(), core.ErrClosed)
}

func TestGroupKeepsTheFirstFailure(t *testing.T) {
	var g core.Group
	x := core.Keep(core.Alloc[float32](nil, 1))(&g)
	y := core.Keep(x.Clone(nil))(&g)
	g.Add(nil, errors.New("later"))
	assert.Nil(t, y)
	assert.NoError(t, g.Close())
	assert.ErrorContains(t, g.Err(), "the stream is closed or nil")
}

func TestGroupLosesNothingThatRacesWithClose(t *testing.T) {
	for _, g := range []*core.Group{new(core.Group), nil} {
		var closed atomic.Int32
		var all sync.WaitGroup
		for i := range 100 {
			all.Go(func() { g.Add(core.NewRef(func() error { closed.Add(1); return nil }), nil) })
			if i == 50 {
				all.Go(func() { assert.NoError(t, g.Close()) })
			}
		}
		all.Wait()
		assert.EqualValues(t, 100, closed.Load())
		assert.ErrorIs(t, g.Err(), core.ErrClosed)
	}
}
