package streams

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// A random program must give the result of making its calls one at a time. The
// stand-in holds all the work back and then lets the streams go in a random order.
// A GPU runs kernels that take their time.
func TestStandInRandomPrograms(t *testing.T) { onStandIn(t, standin.Options{}, randomPrograms) }
func TestGPURandomPrograms(t *testing.T)     { onGPU(t, randomPrograms) }

func randomPrograms(r *rig) {
	for seed := range uint64(150) {
		p := &program{rig: r, Rand: rand.New(rand.NewPCG(seed, 13)), name: fmt.Sprint("seed ", seed)}
		p.run()
	}
}

const elements = 48

// variable is a buffer, and what it holds if the calls are made one at a time.
type variable struct {
	buffer *buffer
	model  []uint32
}

// effect is what some work does to the models.
type effect func()

type replay struct {
	exec    *graph.Exec
	effects []effect
}

type program struct {
	*rig
	*rand.Rand
	name      string
	streams   []*core.Stream
	paused    []cuda.Stream
	variables []variable
	replays   []replay
}

func pick[T any](p *program, list []T) *T { return &list[p.IntN(len(list))] }

func (p *program) newStream() *core.Stream {
	s := must(p.dev.NewStream(nil))(p.t)
	if p.fake != nil {
		p.paused = append(p.paused, cuda.Stream(bridge.HandleOf(s).Value))
		p.fake.Pause(p.paused[len(p.paused)-1])
	}
	return s
}

func (p *program) newVariable() variable {
	model := make([]uint32, elements)
	for i := range model {
		model[i] = p.Uint32()
	}
	return variable{must(core.Upload(*pick(p, p.streams), model))(p.t), model}
}

func (p *program) view(v variable, n int) variable {
	low := p.IntN(elements - n + 1)
	return variable{p.slice(v.buffer, low, low+n), v.model[low : low+n]}
}

// work puts a fill, a copy or a kernel on s.
func (p *program) work(s *core.Stream) effect {
	n, which := *pick(p, []int{1, 3, 8, 24, elements}), p.Perm(len(p.variables))
	dst, src := p.view(p.variables[which[0]], n), p.view(p.variables[which[1]], n)
	switch kind := p.IntN(5); {
	case kind == 0:
		value := p.Uint32()
		p.ok(dst.buffer.Fill(s, value))
		return func() { copy(dst.model, slices.Repeat([]uint32{value}, n)) }
	case kind == 1 || p.fake != nil:
		p.ok(dst.buffer.CopyFrom(s, src.buffer))
		return func() { copy(dst.model, src.model) }
	}
	p.ok(p.mix(s, dst.buffer, src.buffer, time.Duration(p.IntN(60))*time.Microsecond))
	return func() {
		for i := range dst.model {
			dst.model[i] = 3*dst.model[i] + src.model[i]
		}
	}
}

func (p *program) capture() {
	var effects []effect
	g := must(graph.Capture(*pick(p, p.streams), func(b *graph.Builder) error {
		branches := []*core.Stream{b.Stream(), must(b.Fork())(p.t).Stream(), must(b.Fork())(p.t).Stream()}
		for range 1 + p.IntN(8) {
			effects = append(effects, p.work(*pick(p, branches)))
		}
		return nil
	}, nil))(p.t)
	p.replays = append(p.replays, replay{must(g.Instantiate(nil))(p.t), effects})
	p.ok(g.Close())
}

func (p *program) step(event *core.Event) {
	s := pick(p, p.streams)
	switch kind := p.IntN(40); {
	case kind < 2:
		v := pick(p, p.variables)
		p.ok(v.buffer.Close())
		*v = p.newVariable()
	case kind < 3:
		p.ok((*s).Close())
		*s = p.newStream()
	case kind < 5:
		v := p.view(*pick(p, p.variables), 5)
		v.model[p.IntN(5)]++
		p.ok(v.buffer.CopyFromHost(*s, v.model))
	case kind < 6:
		p.ok((*s).Record(event))
	case kind < 7:
		p.ok((*s).Wait(event))
	case kind < 8:
		p.ok((*s).WaitStream(*pick(p, p.streams)))
	case kind < 9:
		p.capture()
	case kind < 12 && len(p.replays) > 0:
		replay := pick(p, p.replays)
		p.ok(replay.exec.Launch(*s))
		for _, effect := range replay.effects {
			effect()
		}
	case kind == 12 && p.fake == nil:
		v := pick(p, p.variables)
		require.Equal(p.t, v.model, p.read(*s, v.buffer), p.name)
	default:
		p.work(*s)()
	}
}

func (p *program) run() {
	for range 2 + p.IntN(3) {
		p.streams = append(p.streams, p.newStream())
	}
	for range 2 + p.IntN(4) {
		p.variables = append(p.variables, p.newVariable())
	}
	event := coretest.Keep(p.dev.NewEvent(nil))(p.t)
	for range *pick(p, []int{10, 40, 40, 250}) {
		p.step(event)
	}
	for _, i := range p.Perm(len(p.paused)) {
		p.fake.Resume(p.paused[i])
	}
	for _, v := range p.variables {
		require.Equal(p.t, v.model, p.read(*pick(p, p.streams), v.buffer), p.name)
		p.ok(v.buffer.Close())
	}
	for _, replay := range p.replays {
		p.ok(replay.exec.Close())
	}
	for _, s := range p.streams {
		p.ok(s.Close())
	}
	if p.fake != nil {
		p.fake.Forget()
	}
}
