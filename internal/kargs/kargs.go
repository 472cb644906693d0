// Package kargs packs Go values into a kernel's parameters, checking each
// against the kernel's real parameter list.
package kargs

import (
	"fmt"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/internal/plain"
)

// Param is where one parameter lies among a kernel's parameters.
type Param struct {
	Offset, Size int
	// ReadOnly says that it is known to point to const.
	ReadOnly bool
	// Type is nil if it is not known.
	Type *Type
}

// Type is the C++ type of one parameter.
type Type struct {
	Name string
	// Check says why an argument of the right size is still the wrong type.
	Check func(reflect.Type) error

	passed unsafe.Pointer // atomic; the Go type that last passed Check
}

func (p *Param) access() order.Access {
	if p.ReadOnly {
		return order.ReadOnly
	}
	return 0
}

// Object makes a type a kernel argument: the type embeds a
// bridge.Link[kargs.Object] and is passed by pointer. A launch holds the
// Handle while it is submitted, and a graph for as long as it may run.
type Object struct {
	life.Handle
	// Encoder, if not nil, gives the argument's bytes. Otherwise they are the
	// eight bytes of the handle's Value.
	Encoder Encoder
	// Buffer says that the object is memory whose free waits for the uses in its
	// History, even those that the driver has yet to be given.
	Buffer bool
}

// Encoder is an [Object] that passes something other than its handle.
type Encoder interface {
	// Size returns the number of bytes that Encode writes.
	Size() int
	// Encode writes the argument to dst and acquires what it refers to.
	Encode(dst []byte, holds *life.Holds) error
}

// Block is the storage for one launch's arguments. It can be reused.
type Block struct {
	// Pointers has the address of each packed argument, as the driver wants them.
	Pointers []unsafe.Pointer
	// Holds keeps alive what the arguments refer to. The user of the Block
	// releases it, also after Pack has failed.
	Holds life.Holds
	// Unheld, if not nil, gets the buffers instead of Holds.
	Unheld *Unheld

	data    []byte
	checked []checkedType
}

// Unheld is what a launch takes no hold on, since two atomic operations for
// each would be much of its cost. The launch enters their uses, and then checks that
// they still live.
type Unheld struct {
	Uses *[]order.Use // appended to
	Refs []*life.Ref
}

// checkedType is the type that last passed the checks at one position, so that it
// passes again without reflection. A driver call leaves the processor's caches
// cold, which makes every further function called cost many times its length.
type checkedType struct {
	typ    unsafe.Pointer
	size   int
	object bool // a pointer to an Object; otherwise a plain value
}

// eface is an interface value as it lies in memory.
type eface struct{ typ, data unsafe.Pointer }

// Pack checks args against params and copies them into b. It allocates nothing
// once b has grown, and does not make args escape. Its caller has acquired the
// kernel, and so is not in a host callback.
func (b *Block) Pack(params []Param, args []any) error {
	if len(args) != len(params) {
		return countError(params, len(args))
	}
	if len(params) > len(b.checked) {
		b.checked, b.Pointers = make([]checkedType, len(params)), make([]unsafe.Pointer, len(params))
	}
	b.Pointers = b.Pointers[:len(params)]
	if n := len(params); n > 0 && params[n-1].Offset+params[n-1].Size > len(b.data) {
		b.data = make([]byte, max(params[n-1].Offset+params[n-1].Size, 256))
	}
	for i := range params {
		p := &params[i]
		dst := b.data[p.Offset : p.Offset+p.Size]
		at, arg, checked := unsafe.Pointer(unsafe.SliceData(dst)), (*eface)(unsafe.Pointer(noescape(&args[i]))), &b.checked[i]
		b.Pointers[i] = at
		switch {
		case arg.typ != checked.typ || p.Size != checked.size || arg.data == nil:
		case p.Type != nil && atomic.LoadPointer(&p.Type.passed) != arg.typ:
		case checked.object:
			o := (*Object)(arg.data)
			if o.Encoder != nil || !o.Usable() {
				break
			}
			*(*[8]byte)(at) = *(*[8]byte)(unsafe.Pointer(&o.Value))
			if u := b.Unheld; u != nil && o.Buffer {
				*u.Uses, u.Refs = append(*u.Uses, o.Use), append(u.Refs, o.Ref)
				(*u.Uses)[len(*u.Uses)-1].Access |= p.access()
				continue
			}
			if o.TryAcquire() {
				b.Holds = append(b.Holds, o.Handle)
				b.Holds[len(b.Holds)-1].Use.Access |= p.access()
				continue
			}
		case p.Size == 4:
			*(*[4]byte)(at) = *(*[4]byte)(arg.data)
			continue
		default:
			copy(dst, unsafe.Slice((*byte)(arg.data), p.Size))
			continue
		}
		held := len(b.Holds)
		if err := b.checkAndPut(dst, noescape(&args[i]), p.Type, checked); err != nil {
			return fmt.Errorf("argument %d of %d: %w", i+1, len(args), err)
		}
		for ; held < len(b.Holds); held++ {
			b.Holds[held].Use.Access |= p.access()
		}
	}
	return nil
}

// checkAndPut checks an argument in full and copies it to dst. If every value of
// its type would pass, it notes the type in checked.
func (b *Block) checkAndPut(dst []byte, arg *any, want *Type, checked *checkedType) error {
	w := (*eface)(unsafe.Pointer(arg))
	switch err := b.put(dst, *arg); {
	case err != nil && want != nil:
		return fmt.Errorf("%w (the parameter is %s)", err, want.Name)
	case err != nil:
		return err
	case want != nil && atomic.LoadPointer(&want.passed) != w.typ:
		if err := want.Check(reflect.TypeOf(*arg)); err != nil {
			return fmt.Errorf("the parameter is %s but %w", want.Name, err)
		}
		atomic.StorePointer(&want.passed, w.typ)
	}
	linked, object := (*arg).(bridge.Linked[Object])
	if !object || len(dst) == 8 && unsafe.Pointer(bridge.Of(linked)) == w.data {
		*checked = checkedType{w.typ, len(dst), object}
	}
	return nil
}

// noescape returns arg in a way that escape analysis cannot follow, so that a
// caller's scalars stay on its stack. That is sound because put keeps nothing
// of an argument but its bytes and its Ref, which is always on the heap.
func noescape(arg *any) *any {
	address := uintptr(unsafe.Pointer(arg))
	return *(**any)(unsafe.Pointer(&address))
}

func (b *Block) put(dst []byte, arg any) error {
	if object, ok := arg.(bridge.Linked[Object]); ok {
		return b.putObject(dst, bridge.Of(object), arg)
	}
	t := reflect.TypeOf(arg)
	if t == nil {
		return errNil
	}
	if err := plain.Check(t); err != nil {
		return typeError(t, err)
	}
	if int(t.Size()) != len(dst) {
		return sizeError(t, int(t.Size()), len(dst))
	}
	// An interface always points to a value that has no pointers in it.
	value := (*eface)(unsafe.Pointer(&arg)).data
	copy(dst, unsafe.Slice((*byte)(value), len(dst)))
	return nil
}

func (b *Block) putObject(dst []byte, object *Object, arg any) error {
	if object == nil {
		return closedError(reflect.TypeOf(arg), life.ErrClosed)
	}
	if err := b.Holds.Acquire(&object.Handle, "argument"); err != nil {
		return closedError(reflect.TypeOf(arg), err)
	}
	size := 8
	if object.Encoder != nil {
		size = object.Encoder.Size()
	}
	if size != len(dst) {
		return sizeError(reflect.TypeOf(arg), size, len(dst))
	}
	if object.Encoder != nil {
		return object.Encoder.Encode(dst, &b.Holds)
	}
	*(*[8]byte)(dst) = *(*[8]byte)(unsafe.Pointer(&object.Value))
	return nil
}
