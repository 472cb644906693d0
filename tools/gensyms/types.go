package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// longType is the Go name of unsigned long, which a package that needs it
// declares for each operating system.
const longType = "ULong"

var basicTypes = map[cc.Kind]string{
	cc.Char: "byte", cc.UChar: "byte", cc.SChar: "int8",
	cc.Short: "int16", cc.UShort: "uint16",
	cc.Int: "int32", cc.UInt: "uint32",
	cc.LongLong: "int64", cc.ULongLong: "uint64",
	cc.ULong: longType,
	cc.Float: "float32", cc.Double: "float64",
}

// aggregate is a C struct or union.
type aggregate interface {
	cc.Type
	NumFields() int
	FieldByIndex(int) *cc.Field
	Tag() cc.Token
}

// addTypes makes one Go type for each C type. Typedefs that differ only in
// their revision, such as CUmemLocation and CUmemLocation_v1, share it.
func (b *builder) addTypes(u *unit) {
	var roots, aliases []typedef
	rootOf := map[string]string{}
	plain := map[string]string{} // root to its name without a revision
	revisions := map[string]int{}
	for _, t := range u.typedefs {
		if b.omit(t.name) {
			continue
		}
		root, isAlias := rootOf[t.aliasOf]
		if !isAlias {
			root = t.name
			roots = append(roots, t)
			revisions[family(root)]++
		}
		rootOf[t.name] = root
		if family(t.name) != family(root) {
			aliases = append(aliases, t)
		} else if revision(t.name) == 0 {
			plain[root] = t.name
		}
	}
	for _, t := range roots {
		d := &typeDecl{cName: cmp.Or(plain[t.name], t.name), cType: t.name}
		d.name = b.name(t.name, d.cName, b.lib.revisionNames(t.name, plain[t.name] != "" || revisions[family(t.name)] == 1)...)
		d.area = b.lib.area(d.name)
		b.byCName[t.name] = d
	}
	for name, root := range rootOf {
		b.byCName[name] = b.byCName[root]
	}
	for _, t := range roots {
		b.define(b.byCName[t.name], t.typ)
	}
	for _, t := range aliases {
		if target := b.byCName[t.name]; revision(t.name) == 0 && b.lib.goName(t.name) != target.name {
			name := b.name(t.name+"="+target.cType, t.name, b.lib.goName(t.name))
			b.types = append(b.types, &typeDecl{kind: kindAlias, name: name, cName: t.name, underlying: target.name, area: target.area})
		}
	}
}

func (b *builder) define(d *typeDecl, t cc.Type) {
	b.types = append(b.types, d)
	d.size, d.align = t.Size(), int64(t.Align())
	switch t := t.(type) {
	case *cc.EnumType:
		b.defineEnum(d, t)
	case aggregate:
		d.kind = kindStruct
		if t.Kind() == cc.Union {
			d.kind = kindUnion
		}
		if tag := t.Tag(); tag.SrcStr() != "" {
			b.byTag[tag.SrcStr()] = d
		}
		d.overAligned = true
		for i := range t.NumFields() {
			d.overAligned = d.overAligned && t.FieldByIndex(i).Type().Align() < t.Align()
		}
		d.fields = b.fields(d, t, 0)
		d.hasPointers = slices.ContainsFunc(d.fields, func(f *field) bool { return f.hasPointers })
	case *cc.PointerType:
		d.kind, d.underlying = kindHandle, "uintptr"
		if fn, ok := t.Elem().(*cc.FunctionType); ok {
			d.kind, d.signature = kindCallback, b.callbackSignature(d, fn)
		} else if !t.Elem().IsIncomplete() && !isOpaque(t.Elem()) {
			b.problem("%s: a typedef of a pointer to a complete type is not supported", d.cName)
		}
	case *cc.ArrayType:
		d.kind, d.underlying = kindScalar, fmt.Sprintf("[%d]%s", t.Len(), b.goType(d.cName, t.Elem()))
	default:
		d.kind, d.underlying = kindScalar, b.basic(d.cName, t)
	}
}

// isOpaque reports whether t is a struct that is declared only to give its size.
func isOpaque(t cc.Type) bool {
	return t.Typedef() != nil && strings.HasSuffix(t.Typedef().Name(), "Opaque_t")
}

func (b *builder) defineEnum(d *typeDecl, t *cc.EnumType) {
	d.kind, d.underlying = kindEnum, "uint32"
	if d.cName == b.lib.status {
		b.status = d
	}
	for _, e := range t.Enumerators() {
		c := &constant{cName: e.Token.SrcStr(), typ: d.name}
		c.value, _ = integer(e.Value())
		if c.value < 0 {
			d.underlying = "int32"
		}
		if c.value != int64(int32(c.value)) && c.value != int64(uint32(c.value)) {
			b.problem("%s does not fit 32 bits", c.cName)
		}
		c.literal = strconv.FormatInt(c.value, 10)
		if e.ConstantExpression != nil {
			c.literal = literal(c.value, cc.NodeSource(e.ConstantExpression))
		}
		name := b.lib.goName(c.cName)
		if d == b.status {
			name = statusName(name, c.value)
		}
		c.name = b.name(c.cName, c.cName, name)
		d.values = append(d.values, c)
	}
}

// literal writes value in the base that suits the C expression it came from.
func literal(value int64, source string) string {
	if value > 0 && (strings.Contains(source, "0x") || strings.Contains(source, "<<") || strings.Contains(source, "|")) {
		return fmt.Sprintf("%#x", value)
	}
	return strconv.FormatInt(value, 10)
}

func (b *builder) callbackSignature(d *typeDecl, fn *cc.FunctionType) string {
	var params []string
	for _, p := range parameters(fn) {
		typ := "uintptr" // every void * that a callback gets is user data
		if !isVoidPointer(p.Type()) {
			typ = b.goType(d.cName, p.Type())
		}
		params = append(params, paramName(p.Name())+" "+typ)
	}
	signature := "func(" + strings.Join(params, ", ") + ")"
	if fn.Result().Kind() != cc.Void {
		signature += " " + b.goType(d.cName, fn.Result())
	}
	return signature
}

// fields lists the members of t, which lies at offset base within owner.
func (b *builder) fields(owner *typeDecl, t aggregate, base int64) []*field {
	var fields []*field
	for i := range t.NumFields() {
		f := t.FieldByIndex(i)
		inner, _ := f.Type().(aggregate)
		switch {
		case t.Kind() == cc.Union && b.omit(owner.cName+"."+f.Name()):
		case f.IsBitfield() || f.IsFlexibleArrayMember():
			b.problem("%s.%s: bit fields and flexible arrays are not supported", owner.cName, f.Name())
		case f.Name() != "":
			fields = append(fields, b.field(owner, f, base, t.Kind() == cc.Union))
		case inner.NumFields() == 1:
			fields = append(fields, b.fields(owner, inner, base+f.Offset())...)
		case inner.Kind() == cc.Union && t.Kind() == cc.Struct:
			members := b.fields(owner, inner, base+f.Offset())
			fields = append(fields, &field{
				name: "union", typ: storage(inner.Size(), int64(inner.Align())),
				offset: base + f.Offset(), size: inner.Size(), members: members,
				hasPointers: slices.ContainsFunc(members, func(f *field) bool { return f.hasPointers }),
			})
		default:
			b.problem("%s: unnamed members other than a union in a struct are not supported", owner.cName)
		}
	}
	return fields
}

// storage is a pointer-free Go type with the given size and alignment.
func storage(size, align int64) string {
	return fmt.Sprintf("[%d]uint%d", size/align, align*8)
}

func (b *builder) field(owner *typeDecl, f *cc.Field, base int64, inUnion bool) *field {
	out := &field{name: fieldName(f.Name()), cName: f.Name(), offset: base + f.Offset(), size: f.Type().Size()}
	where := owner.cName + "." + f.Name()
	if d := f.Declarator(); d != nil {
		owner.align = max(owner.align, int64(d.Alignas()))
	}

	elem, dimensions, index := f.Type(), "", ""
	for elem.Kind() == cc.Array {
		array := elem.(*cc.ArrayType)
		elem, dimensions, index = array.Elem(), fmt.Sprintf("%s[%d]", dimensions, array.Len()), index+"[0]"
	}
	if _, ok := elem.(aggregate); ok && b.declared(elem) == nil {
		if inUnion && isFiller(f.Name()) {
			return out
		}
		nested := &typeDecl{cName: where, area: owner.area}
		nested.cType = fmt.Sprintf("__typeof__(((%s *)0)->%s%s)", owner.cType, f.Name(), index)
		nested.name = b.name(b.names.idOf(owner.name)+"."+f.Name(), where, owner.name+out.name)
		b.define(nested, elem)
		out.typ, out.hasPointers = dimensions+nested.name, nested.hasPointers
		return out
	}
	out.typ = dimensions + b.patchedType(where, f.Name(), elem)
	d := b.declared(elem)
	out.hasPointers = strings.Contains(out.typ, "*") || strings.Contains(out.typ, "unsafe.") || d != nil && d.hasPointers
	if dimensions+longType == out.typ && !inUnion {
		b.problem("%s: a long gives the struct another layout on Windows, which is not supported", where)
	}
	return out
}

// patchedType returns the Go type of the parameter or field called name, found at
// where: the one that a patch gives, or else the usual one for t.
func (b *builder) patchedType(where, name string, t cc.Type) string {
	if typ, ok := b.patch("retype", b.lib.retype, where); ok {
		return typ
	}
	if strings.EqualFold(name, "userData") && isVoidPointer(t) {
		return "uintptr"
	}
	if p, ok := t.(*cc.PointerType); ok && b.lib.pointers != nil && b.declared(t) == nil {
		return b.pointerType(where, p)
	}
	return b.goType(where, t)
}

// declared returns the Go type of t if the headers give t a name.
func (b *builder) declared(t cc.Type) *typeDecl {
	if name := t.Typedef(); name != nil {
		if d := cmp.Or(b.byCName[name.Name()], b.foreign[name.Name()]); d != nil {
			return d
		}
	}
	if t, ok := t.(aggregate); ok {
		tag := t.Tag()
		return b.byTag[tag.SrcStr()]
	}
	return nil
}

func (b *builder) goType(where string, t cc.Type) string {
	if d := b.declared(t); d != nil {
		return d.name
	}
	if isVoidPointer(t) {
		return "unsafe.Pointer"
	}
	if p, ok := t.(*cc.PointerType); ok {
		return "*" + b.goType(where, p.Elem())
	}
	return b.basic(where, t)
}

func (b *builder) basic(where string, t cc.Type) string {
	name, ok := basicTypes[t.Kind()]
	if !ok {
		b.problem("%s: no Go type for %v; add a retype patch", where, t)
	}
	return name
}

func isVoidPointer(t cc.Type) bool {
	p, ok := t.(*cc.PointerType)
	return ok && p.Elem().Kind() == cc.Void
}
