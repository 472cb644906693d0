package collective_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

// alone returns the only rank of a new communicator.
func (m *machine) alone() *collective.Comm {
	comms, err := collective.New(m.ctx, m.streams[0].Device())
	require.NoError(m, err)
	return coretest.Keep(comms[0], nil)(m)
}

type ints = *core.Buffer[int32]

// calls has one function for each way that work reaches NCCL.
func (m *machine) calls() map[string]func(s *core.Stream, dst, src ints, comm *collective.Comm) error {
	return map[string]func(s *core.Stream, dst, src ints, comm *collective.Comm) error{
		"AllReduce": func(s *core.Stream, dst, src ints, comm *collective.Comm) error {
			return collective.AllReduce(m.ctx, s, dst, src, collective.Sum, comm)
		},
		"AllGather": func(s *core.Stream, dst, src ints, comm *collective.Comm) error {
			return collective.AllGather(m.ctx, s, dst, src, comm)
		},
		"Group": func(s *core.Stream, dst, src ints, comm *collective.Comm) error {
			return comm.Group(func(comm *collective.Comm) error {
				return errors.Join(collective.Send(m.ctx, s, src, 0, comm), collective.Receive(m.ctx, s, dst, 0, comm))
			})
		},
	}
}

func TestNilClosedAndClosingArguments(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	s, comm := m.streams[0], m.alone()
	buffer := func() ints { return upload[int32](t, s, 1) }
	x, y := buffer(), buffer()
	for name, call := range m.calls() {
		apitest.CheckArgument(t, name, m.alone, func(c *collective.Comm) error { return call(s, y, x, c) })
		apitest.CheckArgument(t, name, func() *core.Stream { return coretest.Stream(t) }, func(s *core.Stream) error { return call(s, y, x, comm) })
		apitest.CheckArgument(t, fmt.Sprint(name, "'s dst"), buffer, func(b ints) error { return call(s, b, x, comm) })
		apitest.CheckArgument(t, fmt.Sprint(name, "'s src"), buffer, func(b ints) error { return call(s, y, b, comm) })
	}
	require.NoError(t, comm.Err(), "a closed argument aborts nothing")
	apitest.Check(t, m.alone, apitest.Options{Args: []any{s, func(*collective.Comm) error { return nil }}})
	apitest.Check[collective.ID](t, nil, apitest.Options{})
	apitest.Check[collective.Reduction](t, nil, apitest.Options{})
}

func TestEveryDriverCallFails(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	s := m.streams[0]
	x, y := upload[int32](t, s, 1), upload[int32](t, s, 1)
	calls := m.calls()
	calls["Barrier"] = func(s *core.Stream, _, _ ints, comm *collective.Comm) error { return comm.Barrier(m.ctx, s) }
	for name, call := range calls {
		t.Log(name)
		m.driver.FailEach(func() error {
			var comm *collective.Comm
			_ = m.driver.Spare(func() error { comm = m.alone(); return nil })
			err := call(s, y, x, comm)
			_ = m.driver.Spare(func() error { // which reports an abort once more
				defer m.reaches("live", 0)
				return errors.Join(comm.Close(), s.Sync(m.ctx))
			})
			return err
		})
	}
}
