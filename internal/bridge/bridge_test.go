package bridge

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/life"
)

type link = Link[Stream]

// The link is not first, so that its address in a nil *stream would not be nil.
type stream struct {
	_ int
	link
}

func TestOf(t *testing.T) {
	s := new(stream)
	assert.Same(t, State(&s.link), Of[Stream](s))
	assert.Same(t, &State(&s.link).Handle, HandleOf(s))
	assert.Nil(t, HandleOf(nil))
	assert.Nil(t, HandleOf((*stream)(nil)))
	assert.Nil(t, Of[Stream](nil))
	assert.Nil(t, Of[Stream]((*stream)(nil)))
}

func TestWithQueueHoldsTheStream(t *testing.T) {
	s, destroyed := new(stream), false
	ref := life.New(func() error { destroyed = true; return nil })
	*State(&s.link) = Stream{Handle: life.Handle{Ref: ref}}

	failure := errors.New("failure")
	assert.Equal(t, failure, WithQueue(s, func(Queue) error {
		require.NoError(t, ref.Close())
		assert.False(t, destroyed)
		return failure
	}))
	assert.True(t, destroyed)

	for _, unusable := range []Linked[Stream]{nil, (*stream)(nil), new(stream), s} {
		assert.EqualError(t, WithQueue(unusable, nil), "the stream is closed or nil")
	}
}

func TestNotCapturable(t *testing.T) {
	err := NotCapturable("waiting", "wait outside it")
	assert.ErrorIs(t, err, ErrCapturing)
	assert.EqualError(t, err, "waiting is not possible in a graph capture; wait outside it")
}
