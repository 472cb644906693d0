// Package argtype compares the Go type of a kernel's argument with the C++ type of its
// parameter. It refuses only what is surely a mistake. What C programmers do on purpose passes.
package argtype

import (
	"fmt"
	"reflect"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/code/cxxtype"
)

// Check says why a value of type got, which has the right size, is no argument for a
// parameter of type want. element is nil unless got is a buffer of that type.
func Check(want cxxtype.Type, got, element reflect.Type) error {
	if got.Kind() == reflect.Pointer && element == nil {
		return nil // a tensor view, a texture or the like
	}
	number, count := want.Numbers()
	switch {
	case want.Pointer && element != nil:
		if !elementFits(want, element) {
			return fmt.Errorf("the argument is %v; pass a buffer of %s, or the buffer's AsBytes if the kernel is meant to read its bits", got, goElement(want))
		}
	case want.Pointer:
		if !holdsAddress(got) {
			return fmt.Errorf("the argument is %v; pass a buffer, or a cuda.DevicePtr for an address", got)
		}
	case count == 0: // a struct, or a type that is not known
	case element != nil && number.Class != cxxtype.Integer, element == nil && !valueFits(number, count, got):
		advice := goNumber(want) + "(x)"
		if count > 1 || number.Class == cxxtype.Half || number.Class == cxxtype.BFloat16 {
			advice = "a " + goElement(want)
		}
		return fmt.Errorf("the argument is %v; pass %s", got, advice)
	}
	return nil
}

// holdsAddress reports whether a value of 8 bytes may be meant for a pointer. The
// handles of package cuda are pointers in C.
func holdsAddress(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Uintptr, reflect.Struct, reflect.Array:
		return true
	}
	return t.Kind() == reflect.TypeFor[cuda.DevicePtr]().Kind() && t.PkgPath() != ""
}

// valueFits reports whether got can stand for count numbers that are passed by value.
func valueFits(want cxxtype.Number, count int, got reflect.Type) bool {
	if got.Kind() == reflect.Array && count == 1 {
		return true
	}
	leaf := innermost(got)
	have, isNumber := numberOf(leaf)
	return !isNumber || leaf.Kind() == reflect.Uint8 || sameNumber(want, have) || packs(have, want, count)
}

// elementFits reports whether a buffer of element can stand for a pointer.
func elementFits(want cxxtype.Type, element reflect.Type) bool {
	leaf := innermost(element)
	have, isNumber := numberOf(leaf)
	number, count := want.Numbers()
	switch size := int(element.Size()); {
	case leaf.Kind() == reflect.Uint8, want.Name == "char", want.Name == "signed char", want.Name == "unsigned char":
		return true
	case count == 0 && want.Size == 0: // void, or a struct whose size is not known
		return true
	case count == 0 && isNumber:
		return want.Size%have.Size == 0
	case count == 0:
		return size == want.Size || int(leaf.Size()) == want.Size
	case !isNumber:
		return size == count*number.Size || contains(leaf, number)
	case count > 1 && leaf != element && size%(count*number.Size) != 0: // [3]float32 for float4
		return false
	}
	return sameNumber(number, have) || packs(have, number, count)
}

// sameNumber takes signed for unsigned, and 16 bits for a half float and the reverse.
func sameNumber(a, b cxxtype.Number) bool {
	return a == b || a.Size == 2 && b.Size == 2 && (a.Class == cxxtype.Integer || b.Class == cxxtype.Integer)
}

// packs reports whether have is an integer that holds a whole vector, as uint32 does uchar4.
func packs(have, element cxxtype.Number, count int) bool {
	return have.Class == cxxtype.Integer && element.Class != cxxtype.Float && have.Size == count*element.Size
}

func contains(t reflect.Type, want cxxtype.Number) bool {
	t = innermost(t)
	if have, isNumber := numberOf(t); isNumber {
		return sameNumber(want, have)
	}
	for i := range t.NumField() {
		if contains(t.Field(i).Type, want) {
			return true
		}
	}
	return false
}

// innermost returns the element type of an array, however deep, or else t.
func innermost(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Array {
		t = t.Elem()
	}
	return t
}

// numberOf returns what a type that is no array is made of, or false for a struct.
func numberOf(t reflect.Type) (n cxxtype.Number, ok bool) {
	n = cxxtype.Number{Class: cxxtype.Integer, Size: int(t.Size())}
	switch kind := t.Kind(); {
	case isCore(t, "Float16"):
		n.Class = cxxtype.Half
	case isCore(t, "BFloat16"):
		n.Class = cxxtype.BFloat16
	case kind == reflect.Float32, kind == reflect.Float64:
		n.Class = cxxtype.Float
	case kind == reflect.Complex64, kind == reflect.Complex128:
		n.Class, n.Size = cxxtype.Float, n.Size/2
	case kind == reflect.Struct:
		return n, false
	}
	return n, true
}

// isCore reports whether t is the named type of package core, which imports this one.
func isCore(t reflect.Type, name string) bool {
	return t.Name() == name && t.PkgPath() == "github.com/purecuda/purecuda/core"
}

// goElement names the Go type for t, or for what it points to.
func goElement(t cxxtype.Type) string {
	switch _, count := t.Numbers(); count {
	case 0:
		return fmt.Sprintf("structs of %d bytes", t.Size)
	case 1:
		return goNumber(t)
	default:
		return fmt.Sprintf("[%d]%s", count, goNumber(t))
	}
}

func goNumber(t cxxtype.Type) string {
	switch n, _ := t.Numbers(); {
	case n.Class == cxxtype.Half:
		return "core.Float16"
	case n.Class == cxxtype.BFloat16:
		return "core.BFloat16"
	case n.Class == cxxtype.Float:
		return fmt.Sprint("float", 8*n.Size)
	case t.Name == "bool":
		return "bool"
	case t.Name[len(t.Name)-1] == '*':
		return "cuda.DevicePtr"
	case t.Name[0] == 'u', t.Name == "dim3":
		return fmt.Sprint("uint", 8*n.Size)
	default:
		return fmt.Sprint("int", 8*n.Size)
	}
}
