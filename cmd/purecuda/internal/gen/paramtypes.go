package gen

import (
	"debug/dwarf"

	"github.com/purecuda/purecuda/core"
)

// paramTypes returns what launches check their arguments against, by symbol.
func (p *program) paramTypes() map[string][]core.ParamType {
	types := map[string][]core.ParamType{}
	for _, kernel := range p.kernels {
		for _, param := range kernel.params {
			types[kernel.symbol] = append(types[kernel.symbol], paramType(param.typ))
		}
	}
	return types
}

func paramType(t dwarf.Type) (p core.ParamType) {
	if pointer, ok := underlying(t).(*dwarf.PtrType); ok {
		t, p.Pointer, p.Const = pointer.Type, true, isConst(pointer.Type)
	}
	t = underlying(t)
	for array, ok := t.(*dwarf.ArrayType); ok; array, ok = t.(*dwarf.ArrayType) {
		t = underlying(array.Type)
	}
	p.Size = int(max(t.Size(), 0))
	switch t := t.(type) {
	case *dwarf.VoidType, *dwarf.UnspecifiedType:
		p.Name = "void"
	case *dwarf.EnumType:
		p.Name = map[int]string{1: "char", 2: "short", 4: "int", 8: "long long"}[p.Size]
	case *dwarf.UnsupportedType:
		return core.ParamType{}
	default:
		p.Name = declaration(t, "")
	}
	return p
}
