package sweep

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/compute/random"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestRandom(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	stream := coretest.Stream(t)
	open := func() *random.Generator { return coretest.Keep(random.New(stream.Device(), 1))(t) }
	g, x := open(), zeros[float32](t, stream, 4)
	for _, c := range []call[float32]{
		{[]int{4}, func(s *core.Stream, b floats) error { return random.Uniform(s, b[0], g) }},
		{[]int{4}, func(s *core.Stream, b floats) error { return random.Normal(s, b[0], g, 0, 1) }},
		{[]int{4}, func(s *core.Stream, b floats) error { return random.LogNormal(s, b[0], g, 0, 1) }},
	} {
		c.failEach(t, d)
		c.checkArguments(t)
	}
	for _, c := range []call[int32]{
		{[]int{4}, func(s *core.Stream, b ints) error { return random.Bits(s, b[0], g) }},
		{[]int{4}, func(s *core.Stream, b ints) error { return random.Poisson(s, b[0], g, 1) }},
	} {
		c.failEach(t, d)
		c.checkArguments(t)
	}
	apitest.Check[random.Generator](t, nil, apitest.Options{})
	apitest.CheckArgument(t, "Uniform", open, func(g *random.Generator) error { return random.Uniform(stream, x, g) })
	for _, dev := range []*core.Device{nil, {}} {
		_, err := random.New(dev, 1)
		assert.ErrorIs(t, err, core.ErrClosed)
	}
}

func TestNewGenerator(t *testing.T) {
	testenv.Long(t)
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	dev := coretest.Device(t)
	d.FailEach(func() error {
		g, err := random.New(dev, 1)
		return errors.Join(err, d.Spare(func() error {
			defer assert.Eventually(t, func() bool { return len(d.Live("Library", "Memory")) == 0 }, 30*time.Second, time.Millisecond)
			return g.Close()
		}))
	}, inFallback)
}
