package profile_test

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/profile"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

func TestEveryDriverCallFails(t *testing.T) {
	r := newRig(t)
	if r == nil {
		return
	}
	x, other := coretest.Keep(core.Alloc[int32](r.stream, 1))(t), coretest.Stream(t)
	r.FailEach(func() error {
		defer func() { assert.Zero(t, r.fake("attached")) }()
		recording, err := profile.Start(nil)
		if err != nil {
			return err
		}
		err = errors.Join(x.Fill(r.stream, 1), x.Fill(other, 2), other.Sync(t.Context()))
		p, stopped := recording.Stop()
		return errors.Join(err, stopped, p.WriteTrace(io.Discard))
	})
}

func TestClosingArgumentsWhileRecording(t *testing.T) {
	r := newRig(t)
	if r == nil {
		return
	}
	buffer := func() *core.Buffer[int32] { return coretest.Keep(core.Alloc[int32](r.stream, 1))(t) }
	x, other := buffer(), coretest.Stream(t)
	p := record(t, nil, func() {
		apitest.CheckArgument(t, "Fill", buffer, func(b *core.Buffer[int32]) error { return b.Fill(other, 1) })
		apitest.CheckArgument(t, "Fill", func() *core.Stream { return coretest.Stream(t) }, func(s *core.Stream) error { return x.Fill(s, 1) })
	})
	writers := []string{"WritePprof", "WriteSummary", "WriteTrace"} // the zero Profile is an empty one
	apitest.Check(t, func() *profile.Profile { return p }, apitest.Options{Args: []any{io.Discard}, Succeeds: writers})
	assert.ErrorContains(t, profile.WriteMemory(nil), "the writer is nil")
	apitest.Check[profile.Range](t, nil, apitest.Options{})
	apitest.Check[profile.Dropped](t, nil, apitest.Options{})
}
