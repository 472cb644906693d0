package graph_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/graph"
)

const (
	cellCount = 5
	cellSize  = 32
)

type stepKind int

const (
	fillStep stepKind = iota
	copyStep
	childStep // the steps inside, as a child graph
	ifStep    // the steps inside, if value is odd
	mixStep
)

// step is one piece of a random program over some cells.
type step struct {
	kind     stepKind
	dst, src int
	value    uint32
	inside   []step
	after    []int // the earlier steps that it must wait for
}

// randomProgram has steps of the kinds up to last. Only those that touch the same
// cell are ordered.
func randomProgram(random *rand.Rand, length, depth int, last stepKind, inChild bool) []step {
	steps := make([]step, length)
	for i := range steps {
		s := &steps[i]
		s.kind, s.dst, s.value = min(stepKind(random.IntN(int(last)*2)), last), random.IntN(cellCount), random.Uint32()
		s.src = (s.dst + 1 + random.IntN(cellCount-1)) % cellCount
		if nests := s.kind == childStep || s.kind == ifStep; nests && (depth == 0 || inChild && s.kind == ifStep) {
			s.kind = copyStep
		} else if nests {
			s.inside = randomProgram(random, 1+random.IntN(4), depth-1, last, inChild || s.kind == childStep)
		}
		for j, earlier := range steps[:i] {
			if s.inside != nil || earlier.inside != nil || earlier.dst == s.dst || earlier.dst == s.src || earlier.src == s.dst {
				s.after = append(s.after, j)
			}
		}
	}
	return steps
}

// machine runs programs in each of three ways.
type machine struct {
	*rig
	cells []*core.Buffer[uint32]
}

func (m machine) mix(s step) graph.KernelParams {
	p := m.call("mix", m.cells[s.dst], m.cells[s.src], s.value|1)
	p.Config = core.Grid1D(cellSize, cellSize)
	return p
}

func (m machine) enqueue(stream *core.Stream, s step) (err error) {
	switch s.kind {
	case fillStep:
		return m.cells[s.dst].Fill(stream, s.value)
	case copyStep:
		return m.cells[s.dst].CopyFrom(stream, m.cells[s.src])
	case mixStep:
		p := m.mix(s)
		return p.Kernel.Launch(stream, p.Config, p.Args...)
	}
	for _, inner := range s.inside {
		if s.kind == childStep || s.value%2 == 1 {
			err = errors.Join(err, m.enqueue(stream, inner))
		}
	}
	return err
}

// record puts each step on a fork of its own.
func (m machine) record(steps []step) func(*graph.Builder) error {
	return func(root *graph.Builder) error {
		var forks []*graph.Builder
		for _, s := range steps {
			b := must(root.Fork())(m.t)
			forks = append(forks, b)
			for _, j := range s.after {
				require.NoError(m.t, b.Join(forks[j]))
			}
			switch s.kind {
			case childStep:
				require.NoError(m.t, b.AddChild(coretest.Keep(graph.Capture(coretest.Stream(m.t), m.record(s.inside), nil))(m.t)))
			case ifStep:
				require.NoError(m.t, b.If(must(b.NewCondition(s.value%2))(m.t), m.record(s.inside)))
			default:
				require.NoError(m.t, m.enqueue(b.Stream(), s))
			}
		}
		return nil
	}
}

func (m machine) build(g *graph.Graph, steps []step) *graph.Graph {
	nodes := make([]graph.Node, len(steps))
	for i, s := range steps {
		var after []graph.Node
		for _, j := range s.after {
			after = append(after, nodes[j])
		}
		var err error
		switch s.kind {
		case fillStep:
			nodes[i], err = g.AddFill(graph.FillParams{Dst: m.cells[s.dst], Value: s.value, ElementSize: 4}, after...)
		case copyStep:
			nodes[i], err = g.AddCopy(graph.CopyParams{Dst: m.cells[s.dst], Src: m.cells[s.src]}, after...)
		case mixStep:
			nodes[i], err = g.AddKernel(m.mix(s), after...)
		case childStep:
			nodes[i], err = g.AddChild(m.build(m.graph(), s.inside), after...)
		case ifStep:
			n := must(g.AddIf(must(g.NewCondition(s.value%2))(m.t), after...))(m.t)
			nodes[i] = n
			m.build(n.Then(), s.inside)
		}
		require.NoError(m.t, err)
	}
	return g
}

// outcome returns the cells after work has run twice.
func (m machine) outcome(work func()) (cells [][]uint32) {
	for i, cell := range m.cells {
		require.NoError(m.t, cell.Fill(m.stream, uint32(i+1)))
	}
	work()
	work()
	for _, cell := range m.cells {
		cells = append(cells, m.read(cell))
	}
	return cells
}

// checkRandomGraphs compares both kinds of graph with plain calls on a stream.
func checkRandomGraphs(r *rig, last stepKind) {
	m := machine{rig: r}
	for range cellCount {
		m.cells = append(m.cells, r.buffer(make([]uint32, cellSize)...))
	}
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 6))
		steps := randomProgram(random, 1+random.IntN(20), 2, last, false)
		want := m.outcome(func() { require.NoError(r.t, m.enqueue(r.stream, step{kind: childStep, inside: steps})) })
		for way, g := range map[string]*graph.Graph{"captured": r.capture(m.record(steps)), "explicit": m.build(r.graph(), steps)} {
			exec := r.instantiate(g)
			require.NoError(r.t, g.Close())
			got := m.outcome(func() { r.launch(exec, 1) })
			assert.True(r.t, slices.EqualFunc(want, got, slices.Equal), "seed %d, %s: %+v", seed, way, steps)
			require.NoError(r.t, exec.Close())
		}
	}
}

func TestGPURandomGraphs(t *testing.T) { checkRandomGraphs(onGPU(t), mixStep) }
