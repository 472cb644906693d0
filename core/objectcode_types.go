package core

import (
	"slices"

	"github.com/purecuda/purecuda/internal/code/cxxtype"
)

// ParamType is the C++ type of a kernel's parameter, which a launch checks its
// argument against. The zero ParamType accepts any argument of the right size.
type ParamType struct {
	// Name is the type or, for a pointer, what it points to, without typedefs and
	// qualifiers: "float", "unsigned int", "float4", "void", "ns::Particle", "int *".
	// An enum may go by its underlying type.
	Name string
	// Pointer is set for a pointer, and Const if it points to const. A launch then
	// counts as only reading the buffer.
	Pointer, Const bool
	// Size is the bytes in a Name, or 0. It matters for a pointer to a struct.
	Size int
}

// String returns the type as C++ writes it, such as "const float *".
func (t ParamType) String() string { return cxxtype.Type(t).String() }

// ParamTypes returns a copy of the parameter types that are stored with the code,
// by the kernel's symbol. Package jit and "purecuda gen" store them. A kernel that
// has none is checked by what its mangled name or its PTX tells.
func (c *ObjectCode) ParamTypes() map[string][]ParamType { return cloneTypes(c.value().types) }

// WithParamTypes returns the same code with a copy of types in place of its
// [ObjectCode.ParamTypes]. It lets launches check an extern "C" kernel in a cubin
// from elsewhere. A list that has the wrong length for its kernel is ignored.
func (c *ObjectCode) WithParamTypes(types map[string][]ParamType) *ObjectCode {
	code := c.value()
	code.types = cloneTypes(types)
	return &code
}

func cloneTypes(types map[string][]ParamType) (clone map[string][]ParamType) {
	for symbol, params := range types {
		if len(params) == 0 {
			continue
		}
		if clone == nil {
			clone = make(map[string][]ParamType, len(types))
		}
		clone[symbol] = slices.Clone(params)
	}
	return clone
}
