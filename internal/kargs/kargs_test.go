package kargs

import (
	"errors"
	"reflect"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

type link = bridge.Link[Object]

type buffer struct{ link }

func newBuffer(address uint64) (b *buffer, freed *bool) {
	b, freed = new(buffer), new(bool)
	b.object().Handle = life.Handle{Value: address, Ref: life.New(func() error { *freed = true; return nil })}
	return b, freed
}

func (b *buffer) object() *Object { return bridge.State(&b.link) }

func (b *buffer) AsBytes() *buffer {
	view := new(buffer)
	if b != nil {
		*view.object() = *b.object()
	}
	return view
}

// params lays out parameters of the given sizes 16 bytes apart, or further.
func params(sizes ...int) (list []Param) {
	offset := 0
	for _, size := range sizes {
		list = append(list, Param{Offset: offset, Size: size})
		offset += (size + 15) &^ 15
	}
	return list
}

func packed(b *Block, list []Param) (args []string) {
	for i, p := range unsafe.Slice(b.Pointers(), len(list)) {
		args = append(args, string(unsafe.Slice((*byte)(p), list[i].Size)))
	}
	return args
}

func TestPackCopiesBytesAndReusesTheBlock(t *testing.T) {
	var b Block
	x, _ := newBuffer(0x6867666564636261)
	list := params(1, 2, 4, 8, 8, 4)
	require.NoError(t, b.Pack(list, []any{true, int16(-2), float32(1), x, complex64(2i), struct{ A, B uint16 }{1, 2}}, nil))
	assert.Equal(t, []string{"\x01", "\xfe\xff", "\x00\x00\x80\x3f", "abcdefgh", "\x00\x00\x00\x00\x00\x00\x00\x40", "\x01\x00\x02\x00"}, packed(&b, list))

	big := [1000]byte{0: 1, 999: 2}
	list = params(1, 1000)
	require.NoError(t, b.Pack(list, []any{byte('z'), big}, nil))
	assert.Equal(t, []string{"z", string(big[:])}, packed(&b, list))

	require.NoError(t, b.Pack(nil, nil, nil))
}

func TestPackSaysWhatToFix(t *testing.T) {
	open, _ := newBuffer(1)
	closed, _ := newBuffer(1)
	require.NoError(t, closed.object().Ref.Close())
	for _, c := range []struct {
		size int
		arg  any
		want string
	}{
		{4, 2.0, "argument 2 of 2: float64 has 8 bytes but the parameter has 4; pass float32(x)"},
		{4, 2, "int has 8 bytes but the parameter has 4; pass int32(x)"},
		{8, float32(2), "pass float64(x)"},
		{2, 2.0, "core.NewFloat16"},
		{1, 2.0, "pass a bool"},
		{8, 2i, "pass complex64(x)"},
		{16, 2.0, "pass a complex128"},
		{12, 2, "pass a struct or array"},
		{3, 2.0, "pass a struct or array"},
		{8, [3]int32{}, "match the C type's fields"},
		{4, open, "check the order"},
		{8, nil, "cuda.DevicePtr(0)"},
		{8, []float32{1}, "core.Upload"},
		{8, struct{ P *int }{}, "in .P (*int); store a device address"},
		{8, new(int), "pass a buffer, a number"},
		{8, closed, "the *kargs.buffer is closed or nil"},
		{8, new(buffer), "is closed or nil"},
		{8, (*buffer)(nil), "is closed or nil"},
	} {
		assert.ErrorContains(t, new(Block).Pack(params(1, c.size), []any{true, c.arg}, nil), c.want)
	}
	assert.ErrorContains(t, new(Block).Pack(params(4, 8), []any{1}, nil), "takes 2 arguments but got 1")
	assert.ErrorIs(t, new(Block).Pack(params(8), []any{closed}, nil), life.ErrClosed)
}

func TestEveryMismatchHasAdvice(t *testing.T) {
	for size := 1; size <= 40; size++ {
		for _, arg := range []any{true, int16(1), float32(1), 1.0, 1, complex64(1), 1i} {
			if err := new(Block).Pack(params(size), []any{arg}, nil); err != nil {
				assert.Contains(t, err.Error(), "; pass ")
			}
		}
	}
}

func TestArgumentsAreHeldEvenAfterAFailure(t *testing.T) {
	var b Block
	x, freed := newBuffer(1)
	require.Error(t, b.Pack(params(8, 4), []any{x, 1}, nil))
	require.NoError(t, x.object().Ref.Close())
	assert.False(t, *freed)
	b.Holds.Release()
	assert.True(t, *freed)
}

func TestABufferIsHeldOrListedWithItsAccess(t *testing.T) {
	x, _ := newBuffer(0x6867666564636261)
	x.object().Buffer, x.object().Use = true, order.Whole()
	list, read := params(8), x.object().Use.With(order.ReadOnly)
	list[0].Access = order.ReadOnly
	var b Block
	var unheld []order.Use
	for _, into := range []*[]order.Use{&unheld, &unheld, nil} { // the first checks the type
		require.NoError(t, b.Pack(list, []any{x}, into))
		assert.Equal(t, []string{"abcdefgh"}, packed(&b, list))
	}
	assert.Equal(t, []order.Use{read}, unheld)
	require.Len(t, b.Holds, 2)
	assert.Equal(t, []order.Use{read, read}, []order.Use{b.Holds[0].Use, b.Holds[1].Use})

	require.NoError(t, x.object().Ref.Close())
	assert.ErrorIs(t, b.Pack(list, []any{x}, &unheld), life.ErrClosed)
	assert.ErrorIs(t, b.Pack(list, []any{(*buffer)(nil)}, &unheld), life.ErrClosed)
}

func TestOnlyATypeThatPassedSkipsTheCheck(t *testing.T) {
	checks, list := 0, params(4)
	list[0].Type = &Type{Name: "float", Check: func(got reflect.Type) error {
		if checks++; got.Kind() != reflect.Float32 {
			return assert.AnError
		}
		return nil
	}}
	for range 3 {
		require.NoError(t, new(Block).Pack(list, []any{float32(1)}, nil))
		assert.ErrorIs(t, new(Block).Pack(list, []any{int32(1)}, nil), assert.AnError)
		assert.Error(t, new(Block).Pack(list, []any{nil}, nil))
	}
	assert.Equal(t, 1+3, checks)
}

type encoder struct {
	backing *buffer
	err     error
}

func (encoder) Size() int { return 3 }

func (e encoder) Encode(dst []byte, holds *life.Holds) error {
	copy(dst, "map")
	return errors.Join(e.err, holds.Acquire(&e.backing.object().Handle, "buffer"))
}

func TestEncoder(t *testing.T) {
	var b Block
	x, _ := newBuffer(1)
	backing, _ := newBuffer(2)
	x.object().Encoder = encoder{backing: backing}
	require.NoError(t, b.Pack(params(3), []any{x}, nil))
	assert.Equal(t, []string{"map"}, packed(&b, params(3)))
	assert.Len(t, b.Holds, 2)
	assert.ErrorContains(t, b.Pack(params(8), []any{x}, nil), "has 3 bytes but the parameter has 8")
	x.object().Encoder = encoder{backing, assert.AnError}
	assert.ErrorIs(t, b.Pack(params(3), []any{x}, nil), assert.AnError)
}

func TestPackAllocatesNothing(t *testing.T) {
	var b Block
	x, _ := newBuffer(1)
	list, n := params(8, 4, 8, 12), 1000
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		n++
		if err := b.Pack(list, []any{x, float32(n), n, [3]int32{int32(n)}}, nil); err != nil {
			t.Error(err)
		}
		b.Holds.Release()
	}))
}

func TestHoldGivesAViewThatOutlivesClose(t *testing.T) {
	var holds life.Holds
	x, freed := newBuffer(5)
	view, err := Hold[*buffer](&holds, x, 0)
	require.NoError(t, err)
	require.NoError(t, x.object().Ref.Close())
	assert.False(t, x.object().Usable())
	assert.True(t, view.object().Usable())
	holds.Release()
	assert.True(t, *freed)
	assert.False(t, view.object().Usable())

	for _, unusable := range []interface{ AsBytes() *buffer }{nil, (*buffer)(nil), x} {
		_, err := Hold(&holds, unusable, 0)
		assert.ErrorIs(t, err, life.ErrClosed)
	}
}

//go:noinline
func atDepth(depth int, fn func()) {
	if depth == 0 {
		fn()
	} else {
		atDepth(depth-1, fn)
	}
}

// Under the race detector, a pointer into a stack that has since moved is fatal.
func TestPackSurvivesAStackThatMovesAtAnyPoint(t *testing.T) {
	var b Block
	list := params(4, 8)
	for depth := range 2000 {
		done := make(chan error)
		go atDepth(depth, func() { done <- b.Pack(list, []any{int32(depth), int64(-1)}, nil) })
		require.NoError(t, <-done)
		require.EqualValues(t, depth, *(*int32)(*b.Pointers()))
	}
}
