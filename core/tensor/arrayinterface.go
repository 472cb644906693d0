package tensor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/option"
)

// ArrayInterface has the fields of Python's __cuda_array_interface__, which
// NumPy's __array_interface__ shares for host memory. It keeps nothing alive. Its
// JSON form is that dictionary.
type ArrayInterface struct {
	// Version is at most 3.
	Version int
	// Shape is the number of elements along each axis.
	Shape []int
	// Strides is in bytes, unlike a view's. nil means row-major with no gaps.
	Strides []int
	// TypeStr is NumPy's name for the element type, such as "<f4".
	TypeStr string
	// Data is the address of the first element, or 0 if there is none.
	Data cuda.DevicePtr
	// ReadOnly says that the consumer must not write.
	ReadOnly bool
	// Stream is what the consumer must wait for, numbered as for [BorrowStream],
	// or 0 if there is nothing to wait for.
	Stream cuda.Stream
}

const interfaceVersion = 3

// ArrayInterface describes the view, which must stay open while the consumer uses
// it. stream is what the consumer will wait for, and is made to wait for the work
// so far on the elements. If it is nil, the caller waits for that.
// The interface has no name for [BFloat16].
func (v *View) ArrayInterface(stream *core.Stream) (ArrayInterface, error) {
	a := ArrayInterface{Version: interfaceVersion, Shape: v.Shape(), Data: v.Ptr(), ReadOnly: v.ReadOnly(), Stream: stream.Handle()}
	switch {
	case !v.state().Usable():
		return ArrayInterface{}, errViewClosed
	case stream != nil && a.Stream == 0:
		return ArrayInterface{}, fmt.Errorf("the stream is %w", core.ErrClosed)
	case v.dtype == BFloat16:
		return ArrayInterface{}, fmt.Errorf("an array interface has no type for bfloat16; use DLPack, or Reinterpret as Uint16: %w", errors.ErrUnsupported)
	case v.count() == 0:
		a.Data = 0
	}
	if err := v.orderBefore(stream); err != nil {
		return ArrayInterface{}, err
	}
	a.TypeStr = v.dtype.typeStr()
	if !v.Contiguous() {
		for _, stride := range v.strides {
			a.Strides = append(a.Strides, stride*v.dtype.Size())
		}
	}
	return a, nil
}

// FromArrayInterface returns a view of the memory that a describes, as [Borrow]
// does. It must be memory that CUDA knows, unless options has a Placement, such
// as [core.HostMemory] for NumPy's interface.
//
// The later work of options.Stream waits for a.Stream; with no such stream, the
// caller does. To order nothing, set a.Stream to 0.
func FromArrayInterface(a ArrayInterface, options *core.BorrowOptions) (*View, error) {
	v, err := a.view(option.OrZero(options))
	if err != nil {
		return nil, fmt.Errorf("import an array interface: %w", err)
	}
	return v, nil
}

func (a *ArrayInterface) view(o core.BorrowOptions) (*View, error) {
	layout, err := a.layout()
	if err != nil {
		return nil, err
	}
	f, err := describeForeign(a.Data, layout)
	if err == nil && o.Placement.Kind == 0 {
		if o.Placement, err = f.locate(); o.Placement.Kind == core.DeviceMemory {
			o.Placement.Device = cmp.Or(o.Placement.Device, o.Stream.Device())
		}
	}
	if err == nil && a.Stream != 0 && f.size > 0 {
		err = waitForForeignStream(a.Stream, cmp.Or(o.Placement.Device, o.Stream.Device()), o.Stream)
	}
	if err != nil {
		return nil, err
	}
	return f.wrap(o)
}

// waitForForeignStream orders consumer, which may be nil, after a foreign stream. A default
// stream is that of dev, or of the first device if that is nil.
func waitForForeignStream(handle cuda.Stream, dev *core.Device, consumer *core.Stream) (err error) {
	if dev == nil {
		if dev, err = core.GetDevice(0); err != nil {
			return err
		}
	}
	producer, err := BorrowStream(dev, handle)
	if err != nil {
		return err
	}
	return errors.Join(Streams{producer, consumer}.order(), producer.Close())
}

func (a *ArrayInterface) layout() (Layout, error) {
	if a.Version < 0 || a.Version > interfaceVersion {
		return Layout{}, fmt.Errorf("its version is %d, and the newest known is %d: %w", a.Version, interfaceVersion, errors.ErrUnsupported)
	}
	dtype, err := parseTypeStr(a.TypeStr)
	if err != nil {
		return Layout{}, err
	}
	layout := Layout{DType: dtype, Shape: a.Shape, ReadOnly: a.ReadOnly}
	if a.Strides != nil {
		layout.Strides = make([]int, len(a.Strides))
	}
	for i, stride := range a.Strides {
		if stride%dtype.Size() != 0 {
			return Layout{}, fmt.Errorf("a stride of %d bytes is not a whole number of %v", stride, dtype)
		}
		layout.Strides[i] = stride / dtype.Size()
	}
	return layout, nil
}

func (d DType) typeStr() string {
	order, letter := '<', byte('V')
	if d.numeric() {
		letter = dtypes[d].letter
	}
	if d.Size() == 1 || letter == 'V' {
		order = '|'
	}
	return fmt.Sprintf("%c%c%d", order, letter, d.Size())
}

func parseTypeStr(text string) (DType, error) {
	var dtype DType
	if len(text) > 2 && (text[0] == '<' || text[0] == '>' || text[0] == '|' || text[0] == '=') {
		size, _ := strconv.ParseUint(text[2:], 10, 32) // gives an invalid size on failure
		if text[1] == 'V' {
			dtype = Opaque(int(size))
		}
		for d := Bool; d <= Complex128; d++ {
			if d != BFloat16 && dtypes[d].letter == text[1] && d.Size() == int(size) {
				dtype = d
			}
		}
	}
	switch {
	case dtype == 0:
		return 0, fmt.Errorf("no element type is called %q: %w", text, errors.ErrUnsupported)
	case text[0] == '>' && dtype.alignment() > 1:
		return 0, fmt.Errorf("element type %q is big-endian: %w", text, errors.ErrUnsupported)
	}
	return dtype, nil
}

// dictionary is the JSON form of an [ArrayInterface].
type dictionary struct {
	Version *int              `json:"version"`
	Shape   []int             `json:"shape"`
	Strides []int             `json:"strides"`
	TypeStr string            `json:"typestr"`
	Data    []json.RawMessage `json:"data"`
	Stream  *cuda.Stream      `json:"stream"`
	Mask    *json.RawMessage  `json:"mask,omitempty"`
}

// MarshalJSON writes the dictionary, with lists where Python wants tuples.
func (a ArrayInterface) MarshalJSON() ([]byte, error) {
	d := dictionary{
		Version: &a.Version, Shape: append([]int{}, a.Shape...), Strides: a.Strides, TypeStr: a.TypeStr,
		Data: []json.RawMessage{strconv.AppendUint(nil, uint64(a.Data), 10), strconv.AppendBool(nil, a.ReadOnly)},
	}
	if a.Stream != 0 {
		d.Stream = &a.Stream
	}
	return json.Marshal(d)
}

// UnmarshalJSON reads the dictionary as Python's json.dumps writes it. It refuses
// one that has a mask or lacks a required key, and then leaves a as it was.
func (a *ArrayInterface) UnmarshalJSON(text []byte) error {
	var d dictionary
	if err := json.Unmarshal(text, &d); err != nil {
		return fmt.Errorf("read an array interface: %w", err)
	}
	switch {
	case a == nil:
		return errors.New("read an array interface: the destination is nil")
	case d.Version == nil || d.Shape == nil || d.TypeStr == "" || len(d.Data) != 2:
		return errors.New("an array interface needs a version, a shape, a typestr, and data that is an address and a read-only flag")
	case d.Mask != nil:
		return fmt.Errorf("the array interface has a mask: %w", errors.ErrUnsupported)
	case d.Stream != nil && *d.Stream == 0:
		return errors.New("an array interface cannot name stream 0, which is ambiguous; the default streams are 1 and 2")
	}
	read := ArrayInterface{Version: *d.Version, Shape: d.Shape, Strides: d.Strides, TypeStr: d.TypeStr, Stream: option.OrZero(d.Stream)}
	if err := errors.Join(json.Unmarshal(d.Data[0], &read.Data), json.Unmarshal(d.Data[1], &read.ReadOnly)); err != nil {
		return fmt.Errorf("read the data of an array interface: %w", err)
	}
	*a = read
	return nil
}
