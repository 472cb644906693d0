package tensor

import (
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

type argumentLink = bridge.Link[kargs.Object]

const errViewClosed = life.Closed("view")

// View is an array of up to [MaxRank] dimensions over memory of any kind. As a
// kernel argument it is a pointer to the element whose indices are all zero. Work
// on it is ordered as on a buffer, by the bytes from its lowest element to its highest.
//
// Making a view of up to four axes from another takes one Go allocation and no
// driver call. A closed view keeps its shape.
type View struct {
	argumentLink
	geometry
	memory   *core.Buffer[byte] // has every element, and the same Ref
	readOnly bool
	owns     bool
	inline   [8]int
}

func newView(dtype DType, rank int) *View {
	v := &View{geometry: geometry{dtype: dtype}}
	room := v.inline[:]
	if 2*rank > len(room) {
		room = make([]int, 2*rank)
	}
	v.shape, v.strides = room[:rank], room[rank:2*rank]
	return v
}

// attach puts the first element offset bytes into memory.
func (v *View) attach(memory *core.Buffer[byte], offset int) {
	v.memory = memory
	*v.state() = bridge.Of[kargs.Object](memory).Handle
	v.state().Value += uint64(offset)
	v.describeUse()
}

// describeUse tells the ordering of streams which bytes a new view has, and
// whether it is read-only.
func (v *View) describeUse() *View {
	state := v.state()
	low, high := v.span()
	state.Use.Start, state.Use.End = state.Value+uint64(low), state.Value+uint64(high)
	if v.readOnly {
		state.Use.Access |= order.ReadOnly
	}
	return v
}

// offset returns the distance in bytes from the start of v.memory to the first element.
func (v *View) offset() int {
	return int(v.state().Value - bridge.Of[kargs.Object](v.memory).Value)
}

func (v *View) state() *life.Handle {
	if v == nil {
		return nil
	}
	return &bridge.State(&v.argumentLink).Handle
}

var noView View

func (v *View) orEmpty() *View {
	if v == nil {
		return &noView
	}
	return v
}

// Close gives up the memory of a view that owns it, and so closes the views made
// from it. An import first waits for its consumer's stream. Exports, tensor maps,
// graphs and results of [View.Retain] put the release off until they are done.
// Closing any other view does nothing.
func (v *View) Close() error {
	if v == nil || !v.owns {
		return nil
	}
	return v.memory.Close()
}

// Retain returns the same view as an owner, which keeps the memory until the
// caller closes it.
func (v *View) Retain() (*View, error) {
	if !v.state().Usable() {
		return nil, errViewClosed
	}
	memory, err := v.memory.Retain()
	if err != nil {
		return nil, err
	}
	owner := v.clone()
	owner.attach(memory, v.offset())
	owner.owns = true
	return owner, nil
}

// DType returns the type of the elements.
func (v *View) DType() DType { return v.orEmpty().dtype }

// Rank returns the number of axes.
func (v *View) Rank() int { return len(v.orEmpty().shape) }

// Shape returns a new slice with the number of elements along each axis.
func (v *View) Shape() []int { return slices.Clone(v.orEmpty().shape) }

// Strides returns a new slice with the distance in elements between neighbours
// along each axis.
func (v *View) Strides() []int { return slices.Clone(v.orEmpty().strides) }

// Len returns the number of elements.
func (v *View) Len() int { return v.orEmpty().count() }

// ReadOnly reports whether the elements must not be written.
func (v *View) ReadOnly() bool { return v.orEmpty().readOnly }

// Contiguous reports whether the elements are in row-major (C) order with no gaps.
func (v *View) Contiguous() bool { return v.orEmpty().packed(v.Rank()-1, -1) }

// ColumnMajor reports whether the elements are in Fortran order with no gaps.
func (v *View) ColumnMajor() bool { return v.orEmpty().packed(0, 1) }

// Ptr returns the address of the element whose indices are all zero, or 0 if v is
// closed. Holding the address does not keep the memory alive.
func (v *View) Ptr() cuda.DevicePtr {
	if !v.state().Usable() {
		return 0
	}
	v.memory.Ptr() // which notes that the address is known outside
	return cuda.DevicePtr(v.state().Value)
}

// Placement says where the memory is, and so which processors can reach it.
func (v *View) Placement() core.Placement { return v.orEmpty().memory.Placement() }

// AsBytes returns the memory from the lowest element to the highest, gaps
// included, which makes a view a [core.Memory]. The result can be written even if v
// is read-only. That of a closed or nil view is closed.
func (v *View) AsBytes() *core.Buffer[byte] {
	if v.state().Usable() {
		low, high := v.span()
		if bytes, err := v.memory.Slice(v.offset()+low, v.offset()+high); err == nil {
			return bytes
		}
	}
	return new(core.Buffer[byte])
}

// Layout returns how the elements lie in [View.AsBytes]. To see the same memory
// in another way, change the result and give it to [New] with v.
func (v *View) Layout() Layout {
	low, _ := v.orEmpty().span()
	return Layout{v.DType(), v.Shape(), v.Strides(), -low / max(v.DType().Size(), 1), v.ReadOnly()}
}

// String describes the view, as in "[4 6]float32 with strides [6 1] in device memory".
func (v *View) String() string {
	if !v.state().Usable() {
		return "closed view"
	}
	return fmt.Sprintf("%v%v with strides %v in %v memory", v.shape, v.dtype, v.strides, v.Placement().Kind)
}
