package graph

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/hostfn"
)

// CallbackNode runs a function on the host.
type CallbackNode struct{ node }

// CallbackParams is the work of a [CallbackNode]. It has either Func or Native.
type CallbackParams struct {
	// Func runs on every launch, under the rules of [core.Stream.Callback]. Its
	// panic is reported by the stream of the latest launch that includes it.
	Func func()
	// Native is called with Data, an address, as by [core.BindNative].
	Native cuda.HostFn
	Data   uintptr
}

// AddCallback adds a function that runs once the nodes in after are done.
func (g *Graph) AddCallback(p CallbackParams, after ...Node) (CallbackNode, error) {
	n, err := g.add(cuda.GraphNodeTypeHost, p.describe, after)
	return CallbackNode{n}, err
}

var errCallbackChoice = errors.New("a callback needs either Func or Native, and not both")

func (p *CallbackParams) describe(s *nodeSpec) error {
	if (p.Func == nil) == (p.Native == 0) {
		return errCallbackChoice
	}
	host := s.params.Host()
	host.Fn, host.UserData = p.Native, p.Data
	if p.Func != nil {
		closure := hostfn.Repeating(p.Func)
		s.Holds = append(s.Holds, closure)
		host.Fn, host.UserData = cuda.HostFn(hostfn.Entry()), uintptr(closure.Value)
	}
	return nil
}

// SetParams replaces the node's function.
func (n CallbackNode) SetParams(p CallbackParams) error { return n.set(p.describe) }

var errCallbackCopies = fmt.Errorf("the node copies between buffers, which CallbackParams cannot describe: %w", errors.ErrUnsupported)

// Params returns the node's function. For a captured [core.Buffer.CopyByCPU], whose function
// alone would neither keep its buffers alive nor order them, the error matches
// [errors.ErrUnsupported].
func (n CallbackNode) Params() (CallbackParams, error) {
	return read(n.node, func(v *nodeState) (CallbackParams, error) {
		if len(appendUses(nil, v.holds)) > 0 {
			return CallbackParams{}, errCallbackCopies
		}
		for _, h := range v.holds {
			if f, ok := h.Ref.Subject.(*hostfn.Func); ok {
				return CallbackParams{Func: f.Closure()}, nil
			}
		}
		var host cuda.HostNodeParams
		err := cuda.GraphHostNodeGetParams(v.handle, &host)
		return CallbackParams{Native: host.Fn, Data: host.UserData}, err
	})
}
