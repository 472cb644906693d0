package graph_test

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func TestBadInput(t *testing.T) {
	r, _ := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	g, other := r.graph(), r.graph()
	x := r.buffer(0, 0, 0, 0)
	part := func(low, high int) core.Memory { return must(x.AsBytes().Slice(low, high))(t) }
	a, b, foreign, gone := must(g.AddEmpty())(t), must(g.AddEmpty())(t), must(other.AddKernel(r.call("nothing")))(t), must(g.AddEmpty())(t)
	require.NoError(t, gone.Destroy())
	child := must(must(g.AddChild(other))(t).Child())(t)
	c := must(g.NewCondition(0))(t)
	body := must(g.AddIf(c))(t).Then()
	exec, before := r.instantiate(g), len(all(g.Nodes())(t))
	fill := func(p graph.FillParams) error { return second(g.AddFill(p)) }
	var ended *graph.Builder
	r.capture(func(b *graph.Builder) error { ended = b; return nil })
	inCapture := func(record func(*graph.Builder) error) error { return second(graph.Capture(r.stream, record, nil)) }

	for want, err := range map[string]error{
		"kernel is closed or nil":             second(g.AddKernel(graph.KernelParams{})),
		"digit: argument 2 of 2":              second(g.AddKernel(r.call("digit", x, 1))),
		"takes 2 arguments but got 0":         second(g.AddKernel(r.call("digit"))),
		"a block of 0x1x1":                    second(g.AddKernel(graph.KernelParams{Kernel: r.kernel("nothing")})),
		"predecessor 2 of 2: the node belong": second(g.AddEmpty(a, foreign)),
		"predecessor 1 of 1: the node is":     second(g.AddEmpty(gone)),
		"predecessor 1 of 2: the node is":     second(g.AddEmpty(nil, a)),
		"cannot copy 4 bytes to 8":            second(g.AddCopy(graph.CopyParams{Dst: part(0, 8), Src: part(8, 12)})),
		"overlap":                             second(g.AddCopy(graph.CopyParams{Dst: part(0, 8), Src: part(4, 12)})),
		"source: the buffer is closed":        second(g.AddCopy(graph.CopyParams{Dst: x})),
		"the buffer is empty":                 fill(graph.FillParams{Dst: part(0, 0)}),
		"ElementSize of 3 is not":             fill(graph.FillParams{Dst: x, ElementSize: 3}),
		"0x100 does not fit":                  fill(graph.FillParams{Dst: x, Value: 256}),
		"not whole, aligned":                  fill(graph.FillParams{Dst: part(1, 5), ElementSize: 4}),
		"Width of 17":                         fill(graph.FillParams{Dst: x, Width: 17, Pitch: 32}),
		"Pitch of 0":                          fill(graph.FillParams{Dst: x, Width: 4}),
		"either Func or Native":               second(g.AddCallback(graph.CallbackParams{})),
		"event is closed":                     second(g.AddWait(nil)),
		"cannot allocate 0 bytes":             second(g.AddAlloc(graph.AllocParams{})),
		"cannot allocate host memory":         second(g.AddAlloc(graph.AllocParams{Size: 1, Placement: core.Placement{Kind: core.HostMemory}})),
		"device is closed or nil":             second(g.AddAlloc(graph.AllocParams{Size: 1, Peers: []*core.Device{nil}})),
		"allocation node's memory":            second(g.AddFree(x)),
		"a child graph cannot allocate":       second(child.AddAlloc(graph.AllocParams{Size: 1})),
		"body of a conditional can only":      second(body.AddCallback(graph.CallbackParams{Func: func() {}})),
		"cannot be cloned or embedded":        second(other.AddChild(g)),
		"already steers":                      second(g.AddWhile(c)),
		"condition belongs to another graph":  second(other.AddIf(c)),
		"cases, not 0":                        second(g.AddSwitch(c, 0)),
		"cases, not 65536":                    second(g.AddSwitch(c, 1<<16)),
		"cannot wait for itself":              g.AddEdge(graph.Edge{From: a, To: a}),
		"must join two kernels":               g.AddEdge(graph.Edge{From: a, To: b, Programmatic: true}),
		"end of the edge":                     g.AddEdge(graph.Edge{From: a, To: foreign}),
		"no such edge":                        g.RemoveEdge(graph.Edge{From: a, To: b}),
		"both DeviceLaunch and AutoFree":      second(g.Instantiate(&graph.InstantiateOptions{DeviceLaunch: true, AutoFree: true})),
		"not from the graph that was":         exec.SetKernel(foreign, r.call("nothing")),
		"this is a graph.EmptyNode":           exec.SetEnabled(a, false),
		"no capture mode 9":                   second(graph.Capture(r.stream, r.digit(x, 1), &graph.CaptureOptions{Mode: 9})),
		"default stream cannot be captured":   second(graph.Capture(r.stream.Context().LegacyStream(), r.digit(x, 1), nil)),
		"function to capture is nil":          inCapture(nil),
		"builder is closed":                   ended.AddChild(other),
		"not in this capture":                 inCapture(func(b *graph.Builder) error { return b.On(coretest.Stream(t)).AddChild(other) }),
		"belongs to another capture":          inCapture(func(b *graph.Builder) error { return b.Join(ended) }),
		"Builder.AddChild":                    inCapture(func(*graph.Builder) error { return exec.Launch(r.stream) }),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Len(t, all(g.Nodes())(t), before)
}

func TestDriverReasons(t *testing.T) {
	r, _ := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	g := r.graph()
	child := must(must(g.AddChild(r.graph()))(t).Child())(t)
	callback := must(child.AddCallback(graph.CallbackParams{Func: func() {}}))(t)
	_, err := g.Instantiate(&graph.InstantiateOptions{DeviceLaunch: true})
	var instantiate *graph.InstantiateError
	require.ErrorAs(t, err, &instantiate)
	assert.Equal(t, graph.Node(callback), instantiate.Node)
	assert.ErrorIs(t, err, cuda.ErrInvalidValue)
	assert.ErrorContains(t, err, "DeviceLaunch (at a graph.CallbackNode)")

	other := r.graph()
	empty := must(other.AddEmpty())(t)
	err = r.instantiate(g).Update(other)
	var update *graph.UpdateError
	require.ErrorAs(t, err, &update)
	assert.Equal(t, []any{cuda.GraphExecUpdateErrorNodeTypeChanged, empty}, []any{update.Reason, update.Node})
	assert.ErrorContains(t, err, "a node is of another kind")

	require.NoError(t, other.AddEdge(graph.Edge{From: must(other.AddEmpty(empty))(t), To: empty}))
	assert.ErrorContains(t, second(other.Instantiate(nil)), "cycle")
}

// checkNode is apitest.Check for a zero node, and for one whose graph is closed.
func checkNode[N graph.Node](r *rig, add func(*graph.Graph) (N, error)) {
	r.t.Helper()
	apitest.Check[N](r.t, nil, apitest.Options{Succeeds: []string{"Destroy"}})
	g := r.graph()
	n := must(add(g))(r.t)
	assert.NotZero(r.t, n.Handle())
	require.NoError(r.t, errors.Join(g.Close(), n.Destroy()))
	assert.Zero(r.t, n.Handle())
	assert.ErrorIs(r.t, second(n.Successors()), core.ErrClosed)
}

func TestUnusableReceivers(t *testing.T) {
	r, _ := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	x, y, event, source := r.buffer(0), r.buffer(0), r.event(nil), r.graph()
	work, fill, copying, callback := r.call("nothing"), graph.FillParams{Dst: x}, graph.CopyParams{Dst: x, Src: y}, graph.CallbackParams{Func: func() {}}
	args := []any{r.stream, event, source, work, fill, copying, callback, graph.AllocParams{Size: 1}, io.Discard,
		must(source.AddKernel(work))(t), must(source.AddFill(fill))(t), must(source.AddCopy(copying))(t), must(source.AddCallback(callback))(t)}
	apitest.Check(t, func() *graph.Graph { return must(graph.New(r.dev))(t) }, apitest.Options{Args: args})
	apitest.Check(t, func() *graph.Exec { return must(source.Instantiate(nil))(t) }, apitest.Options{Args: args})
	apitest.Check[graph.Builder](t, nil, apitest.Options{Args: args})
	apitest.Check[graph.Condition](t, nil, apitest.Options{})
	apitest.Check[graph.Argument](t, nil, apitest.Options{})
	apitest.Check[graph.MemoryResource](t, nil, apitest.Options{})
	apitest.Check[graph.InstantiateError](t, nil, apitest.Options{Succeeds: []string{"Unwrap"}})
	apitest.Check[graph.UpdateError](t, nil, apitest.Options{Succeeds: []string{"Unwrap"}})

	apitest.Check[graph.OtherNode](t, nil, apitest.Options{Succeeds: []string{"Destroy"}})
	checkNode(r, func(g *graph.Graph) (graph.EmptyNode, error) { return g.AddEmpty() })
	checkNode(r, func(g *graph.Graph) (graph.KernelNode, error) { return g.AddKernel(work) })
	checkNode(r, func(g *graph.Graph) (graph.CopyNode, error) { return g.AddCopy(copying) })
	checkNode(r, func(g *graph.Graph) (graph.FillNode, error) { return g.AddFill(fill) })
	checkNode(r, func(g *graph.Graph) (graph.CallbackNode, error) { return g.AddCallback(callback) })
	checkNode(r, func(g *graph.Graph) (graph.RecordNode, error) { return g.AddRecord(event) })
	checkNode(r, func(g *graph.Graph) (graph.WaitNode, error) { return g.AddWait(event) })
	checkNode(r, func(g *graph.Graph) (graph.ChildNode, error) { return g.AddChild(source) })
	checkNode(r, func(g *graph.Graph) (graph.IfNode, error) { return g.AddIf(must(g.NewCondition(0))(t)) })
	checkNode(r, func(g *graph.Graph) (graph.WhileNode, error) { return g.AddWhile(must(g.NewCondition(0))(t)) })
	checkNode(r, func(g *graph.Graph) (graph.SwitchNode, error) { return g.AddSwitch(must(g.NewCondition(0))(t), 2) })
	checkNode(r, func(g *graph.Graph) (graph.FreeNode, error) {
		return g.AddFree(must(must(g.AddAlloc(graph.AllocParams{Size: 1}))(t).Buffer())(t))
	})
	checkNode(r, func(g *graph.Graph) (graph.AllocNode, error) { return g.AddAlloc(graph.AllocParams{Size: 1}) })
}
