package tensor

import (
	"errors"
	"fmt"
	"slices"
)

// derive returns a view of the same memory, whose axes the caller fills in.
func (v *View) derive(rank int) *View {
	d := newView(v.dtype, rank)
	d.memory, d.readOnly = v.memory, v.readOnly
	*d.state() = *v.state()
	return d
}

func (v *View) clone() *View {
	d := v.derive(len(v.shape))
	copy(d.shape, v.shape)
	copy(d.strides, v.strides)
	return d
}

// advance moves the first element of a new view. An empty view stays where it
// is, which is inside its memory.
func (v *View) advance(elements int) *View {
	if v.count() > 0 {
		v.state().Value += uint64(elements * v.dtype.Size())
	}
	return v.describeUse()
}

func (v *View) checkAxis(axis int) error {
	if !v.state().Usable() {
		return errViewClosed
	}
	if axis < 0 || axis >= len(v.shape) {
		return fmt.Errorf("a view of shape %v has no axis %d", v.shape, axis)
	}
	return nil
}

// axisSet has a bit for each of some axes.
type axisSet uint64

func (s axisSet) has(axis int) bool { return s>>axis&1 != 0 }

func (v *View) axes(list []int) (set axisSet, err error) {
	if !v.state().Usable() {
		return 0, errViewClosed
	}
	for _, axis := range list {
		if err := v.checkAxis(axis); err != nil {
			return 0, err
		}
		if set.has(axis) {
			return 0, fmt.Errorf("axis %d is named twice", axis)
		}
		set |= 1 << axis
	}
	return set, nil
}

// without returns v less count axes, which are those in set.
func (v *View) without(set axisSet, count int) *View {
	d := v.derive(len(v.shape) - count)
	next := 0
	for axis := range v.shape {
		if !set.has(axis) {
			d.shape[next], d.strides[next] = v.shape[axis], v.strides[axis]
			next++
		}
	}
	return d
}

// Slice returns the elements whose index along axis is from low up to but not
// including high.
func (v *View) Slice(axis, low, high int) (*View, error) {
	if err := v.checkAxis(axis); err != nil {
		return nil, err
	}
	if low < 0 || low > high || high > v.shape[axis] {
		return nil, fmt.Errorf("slice [%d:%d] is out of range for axis %d of shape %v", low, high, axis, v.shape)
	}
	d := v.clone()
	d.shape[axis] = high - low
	return d.advance(low * v.strides[axis]), nil
}

// Step returns the first element along axis and each that is a multiple of step
// further on. A negative step starts from the last, so -1 reverses the axis.
func (v *View) Step(axis, step int) (*View, error) {
	if err := v.checkAxis(axis); err != nil {
		return nil, err
	}
	if step == 0 {
		return nil, errors.New("a step cannot be zero")
	}
	d, last := v.clone(), v.shape[axis]-1
	if last < 1 {
		return d, nil
	}
	if d.shape[axis] = 1 + max(last/step, -(last/step)); d.shape[axis] > 1 {
		d.strides[axis] *= step
	}
	if step < 0 {
		d.advance(last * v.strides[axis])
	}
	return d.describeUse(), nil
}

// Index returns the elements that have the given index along axis, without that axis.
// A negative index counts from the end, so -1 is the last.
func (v *View) Index(axis, index int) (*View, error) {
	if err := v.checkAxis(axis); err != nil {
		return nil, err
	}
	if index < -v.shape[axis] || index >= v.shape[axis] {
		return nil, fmt.Errorf("index %d is out of range for axis %d of shape %v", index, axis, v.shape)
	}
	if index < 0 {
		index += v.shape[axis]
	}
	return v.without(1<<axis, 1).advance(index * v.strides[axis]), nil
}

// Permute returns the view whose axis i is v's axis order[i]. Permute(1, 0)
// transposes a matrix.
func (v *View) Permute(order ...int) (*View, error) {
	if _, err := v.axes(order); err != nil {
		return nil, err
	}
	if len(order) != len(v.shape) {
		return nil, fmt.Errorf("an order of %d axes does not suit shape %v", len(order), v.shape)
	}
	d := v.derive(len(order))
	for i, axis := range order {
		d.shape[i], d.strides[i] = v.shape[axis], v.strides[axis]
	}
	return d, nil
}

// Squeeze returns v without the given axes, whose extents must be 1. With none
// given it removes every such axis.
func (v *View) Squeeze(axes ...int) (*View, error) {
	set, err := v.axes(axes)
	if err != nil {
		return nil, err
	}
	count := len(axes)
	for axis, extent := range v.shape {
		switch {
		case len(axes) == 0 && extent == 1:
			set |= 1 << axis
			count++
		case set.has(axis) && extent != 1:
			return nil, fmt.Errorf("cannot squeeze axis %d of shape %v, whose extent is not 1", axis, v.shape)
		}
	}
	return v.without(set, count), nil
}

// Unsqueeze returns v with a new axis of extent 1, at a position from 0 to its rank.
func (v *View) Unsqueeze(axis int) (*View, error) {
	d, err := v.withRank(v.Rank() + 1)
	if err != nil {
		return nil, err
	}
	if axis < 0 || axis > len(v.shape) {
		return nil, fmt.Errorf("a new axis of shape %v cannot be at %d", v.shape, axis)
	}
	d.shape = append(append(append(d.shape[:0], v.shape[:axis]...), 1), v.shape[axis:]...)
	d.strides = append(append(append(d.strides[:0], v.strides[:axis]...), 1), v.strides[axis:]...)
	if v.Contiguous() {
		d.pack()
	}
	return d, nil
}

func (v *View) withRank(rank int) (*View, error) {
	if !v.state().Usable() {
		return nil, errViewClosed
	}
	if err := checkRank(rank); err != nil {
		return nil, err
	}
	return v.derive(rank), nil
}

// Broadcast returns v repeated to fill shape, by NumPy's rule: v's axes match the
// last ones of shape, and each has the same extent or 1. If any element is
// repeated the result is read-only.
func (v *View) Broadcast(shape ...int) (*View, error) {
	d, err := v.withRank(len(shape))
	if err != nil {
		return nil, err
	}
	copy(d.shape, shape)
	if err := d.checkShape(); err != nil {
		return nil, err
	}
	added := len(shape) - len(v.shape)
	for axis, extent := range v.shape {
		switch {
		case added < 0 || extent != 1 && extent != shape[added+axis]:
			return nil, fmt.Errorf("cannot broadcast shape %v to %v", v.shape, d.shape)
		case extent == shape[added+axis]:
			d.strides[added+axis] = v.strides[axis]
		}
	}
	d.readOnly = v.readOnly || d.count() > v.count()
	return d.describeUse(), nil
}

// Reshape returns the same elements, taken in row-major order, in another shape.
// One extent may be -1, to be worked out from the others. It never copies, and so
// fails if no strides can give that order.
func (v *View) Reshape(shape ...int) (*View, error) {
	d, err := v.withRank(len(shape))
	if err != nil {
		return nil, err
	}
	copy(d.shape, shape)
	unknown := slices.Index(shape, -1)
	if unknown >= 0 {
		d.shape[unknown] = 1
	}
	if err := d.checkShape(); err != nil {
		return nil, fmt.Errorf("reshape to %v: %w", slices.Clone(shape), err)
	}
	if unknown >= 0 {
		if d.count() == 0 {
			return nil, fmt.Errorf("the -1 in shape %v could be any extent", slices.Clone(shape))
		}
		d.shape[unknown] = v.count() / d.count()
	}
	if d.count() != v.count() {
		return nil, fmt.Errorf("%d elements do not fill shape %v", v.count(), slices.Clone(shape))
	}
	if v.Contiguous() {
		d.pack()
	} else if !d.split(&v.geometry) {
		return nil, fmt.Errorf("shape %v with strides %v cannot become %v without a copy", v.shape, v.strides, d.shape)
	}
	return d, nil
}

// split sets g's strides by dividing the runs of source, which has as many
// elements, among g's axes. It reports false if an axis would cross two runs.
func (g *geometry) split(source *geometry) bool {
	runs := make([]stridedAxis, 0, MaxRank)
	for i, extent := range source.shape {
		runs = appendAxis(runs, stridedAxis{extent, source.strides[i]})
	}
	left := stridedAxis{1, 1}
	for i, extent := range slices.Backward(g.shape) {
		if extent > 1 && left.extent == 1 {
			left, runs = runs[len(runs)-1], runs[:len(runs)-1]
		}
		if left.extent%extent != 0 {
			return false
		}
		g.strides[i] = left.stride
		if left.extent /= extent; left.extent > 1 {
			left.stride *= extent
		}
	}
	return true
}

// Reinterpret returns the same bytes as elements of another type. If its size
// differs, the last axis must have no gaps, and its extent changes to match.
func (v *View) Reinterpret(dtype DType) (*View, error) {
	if !v.state().Usable() {
		return nil, errViewClosed
	}
	d := v.clone()
	d.dtype = dtype
	if from, to := v.dtype.Size(), dtype.Size(); from != to && to != 0 && !d.repack(from, to) {
		return nil, fmt.Errorf("shape %v of %v with strides %v does not divide into %v; the last axis must have no gaps, and it and the other strides must be multiples of %d bytes",
			v.shape, v.dtype, v.strides, dtype, to)
	}
	if err := d.checkShape(); err != nil {
		return nil, err
	}
	if err := errors.Join(d.checkStrides(), d.checkAlignment(d.state().Value)); err != nil {
		return nil, err
	}
	return d, nil
}

// repack converts g from elements of one size to another, if it can.
func (g *geometry) repack(from, to int) bool {
	last := len(g.shape) - 1
	if last < 0 || g.shape[last] > 1 && g.strides[last] != 1 || g.shape[last]*from%to != 0 {
		return false
	}
	g.shape[last], g.strides[last] = g.shape[last]*from/to, 1
	for i, stride := range g.strides[:last] {
		if g.shape[i] > 1 && stride*from%to != 0 {
			return false
		}
		g.strides[i] = stride * from / to
	}
	return true
}

// AsReadOnly returns the same view, marked as [Layout.ReadOnly] describes.
func (v *View) AsReadOnly() (*View, error) {
	if !v.state().Usable() {
		return nil, errViewClosed
	}
	d := v.clone()
	d.readOnly = true
	return d.describeUse(), nil
}
