package apitest

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/life"
)

var opened atomic.Int32

type sound struct{ handle life.Handle }

func newSound() *sound {
	opened.Add(1)
	return &sound{life.Handle{Ref: life.New(func() error { opened.Add(-1); return nil })}}
}

func (s *sound) Close() error {
	if s == nil {
		return nil
	}
	return s.handle.Ref.Close()
}

func (s *sound) Clone(ctx context.Context, _ ...int) (*sound, error) {
	if s == nil || !s.handle.Usable() {
		return nil, life.Closed("sound")
	}
	return newSound(), ctx.Err()
}

func (s *sound) Optional() error { return nil }

func TestSoundTypePassesAndIsClosed(t *testing.T) {
	Check(t, newSound, Options{Succeeds: []string{"Optional"}})
	assert.Zero(t, opened.Load())
}

type flawed struct{ closed atomic.Bool }

func (f *flawed) Close() error {
	if f != nil && f.closed.Swap(true) {
		return errors.New("twice")
	}
	return nil
}

func (f *flawed) Crash() bool { return f.closed.Load() }

func (f *flawed) Silent() <-chan error {
	done := make(chan error)
	close(done)
	return done
}

func (f *flawed) All() iter.Seq[bool] {
	return func(yield func(bool) bool) { yield(f.closed.Load()) }
}

func (f *flawed) Vague(n int) error {
	if f == nil || f.closed.Load() || n != 7 {
		return errors.New("no")
	}
	return nil
}

func TestEachFlawIsFound(t *testing.T) {
	problems := strings.Join(check(t.Context(), func() *flawed { return new(flawed) }, Options{Args: []any{7}, Skip: []string{"Gone"}}), "\n")
	for _, want := range []string{
		"Crash on a nil receiver panicked",
		"All on a nil receiver panicked",
		"Silent on a closed receiver gave no error",
		"Vague on a zero receiver gave no error",
		`Vague on a closed receiver gave "no", which does not match ErrClosed`,
		"Close on a closed receiver failed: twice",
		"has no method Gone",
	} {
		assert.Contains(t, problems, want)
	}
}
