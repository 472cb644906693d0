package algo

import (
	"fmt"
	"reflect"

	"github.com/purecuda/purecuda/compute/internal/failure"
	"github.com/purecuda/purecuda/compute/internal/region"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
)

// An operand is a buffer argument, whatever its element type.
type operand struct {
	name    string
	memory  core.Memory
	n, size int            // in elements and in bytes
	start   cuda.DevicePtr // set by check
	where   core.Placement
	written bool
	inPlace string // the name of the operand that a written one may be
}

func input[T any](name string, b *core.Buffer[T]) operand {
	return operand{name: name, memory: b, n: b.Len(), size: b.Size(), where: b.Placement()}
}

func output[T any](name string, b *core.Buffer[T]) operand {
	o := input(name, b)
	o.written = true
	return o
}

// mayBe allows o to be exactly the memory of the input with the given name.
func (o operand) mayBe(name string) operand {
	o.inPlace = name
	return o
}

func (o *operand) is(other *operand) bool { return o.start == other.start && o.size == other.size }

func (o *operand) overlaps(other *operand) bool {
	return max(o.start, other.start) < min(o.start+cuda.DevicePtr(o.size), other.start+cuda.DevicePtr(other.size))
}

// locate sets the operands' addresses, which [core.Buffer.Ptr] could give only by
// putting the buffers beyond the garbage collector's reach. It skips zero operands.
func locate(stream *core.Stream, operands []*operand) error {
	op, err := stream.Begin()
	if err != nil {
		return err
	}
	defer op.End()
	for _, o := range operands {
		switch {
		case o.memory == nil:
			continue
		case o.written:
			o.start = op.Write(o.memory)
		default:
			o.start = op.Read(o.memory)
		}
		if err := op.Err(); err != nil {
			return fmt.Errorf("%s: %w", o.name, err)
		}
	}
	return nil
}

// check reports what keeps the stream's kernels from using the operands together.
func check(stream *core.Stream, operands ...*operand) error {
	if err := locate(stream, operands); err != nil {
		return err
	}
	for _, o := range operands {
		if o.n == 0 {
			continue
		}
		if err := region.Reachable(stream, o.name, o.where); err != nil {
			return err
		}
	}
	for _, o := range operands {
		for _, other := range operands {
			switch {
			case !o.written || o == other || !o.overlaps(other):
			case o.inPlace != other.name:
				return fmt.Errorf("%s overlaps %s", o.name, other.name)
			case !o.is(other):
				return fmt.Errorf("%s overlaps %s, and is not exactly the same memory", o.name, other.name)
			}
		}
	}
	return nil
}

func (o *operand) needs(n int) error {
	if o.n != n {
		return fmt.Errorf("%s has %d elements, and needs %d", o.name, o.n, n)
	}
	return nil
}

func (o *operand) matches(other *operand) error {
	if o.n != other.n {
		return fmt.Errorf("%s has %d elements and %s has %d; they must be equal", o.name, o.n, other.name, other.n)
	}
	return nil
}

// columns returns the length of a row when o is cut into the given number.
func (o *operand) columns(rows int) (int, error) {
	if rows == 0 && o.n == 0 {
		return 0, nil
	}
	if rows <= 0 || o.n%rows != 0 {
		return 0, fmt.Errorf("the %d elements of %s do not make %d equal rows", o.n, o.name, rows)
	}
	return o.n / rows, nil
}

// holds reports an error if o's elements, of type t, cannot be as large as most.
func (o *operand) holds(t elementType, most int) error {
	if t.size() == 4 && (most >= 1<<32 || most >= 1<<31 && t.kind() == kindSigned) {
		return fmt.Errorf("%s may have to hold %d, for which it needs 64-bit elements", o.name, most)
	}
	return nil
}

// layout returns the size and the alignment of T.
func layout[T any]() (size, align int) {
	t := reflect.TypeFor[T]()
	return int(t.Size()), t.Align()
}

var failed = failure.In("algo")
