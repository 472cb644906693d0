package main

import (
	"fmt"
	"strings"
)

// goAlign is the largest alignment that a Go type can have.
const goAlign = 8

func (s *source) macros(list []*constant) {
	s.doc("Constants that C defines as macros.")
	s.constants(list)
}

func (s *source) constants(list []*constant) {
	s.line("const (")
	for _, c := range list {
		s.line("%s %s = %s // %s", c.name, c.typ, c.literal, c.cName)
	}
	s.line(")")
}

func (s *source) typeDecl(d *typeDecl) {
	is := fmt.Sprintf("%s is %s", d.name, d.cName)
	switch d.kind {
	case kindScalar:
		s.doc(is + ".")
		s.line("type %s %s", d.name, d.underlying)
	case kindHandle:
		s.doc(is + ", an opaque handle. Zero is NULL.")
		s.line("type %s %s", d.name, d.underlying)
	case kindCallback:
		s.doc(is + ", the address of a C function with this signature:")
		s.line("//\n//\t%s", d.signature)
		s.line("type %s %s", d.name, d.underlying)
	case kindAlias:
		s.doc(is + ".")
		s.line("type %s = %s", d.name, d.underlying)
	case kindEnum:
		s.enum(d, is+".")
	case kindStruct:
		s.structure(d, is+".")
	case kindUnion:
		s.doc(is + ", a union. Its methods return pointers to its members, which share one piece of memory.")
		s.line("type %s struct {\n_ structs.HostLayout\nunion %s\n}", d.name, storage(d.size, d.align))
		s.accessors(d, d.fields)
	}
}

func (s *source) enum(d *typeDecl, doc string) {
	s.doc(doc)
	s.line("type %s %s", d.name, d.underlying)
	s.doc(fmt.Sprintf("The values of [%s].", d.name))
	s.constants(d.values)
	s.doc("String returns the C name of v.")
	s.line("func (v %s) String() string {\nswitch v {", d.name)
	seen := map[int64]bool{}
	for _, c := range d.values {
		if !seen[c.value] {
			s.line("case %s:\nreturn %q", c.name, c.cName)
		}
		seen[c.value] = true
	}
	s.line("}\nreturn %q + strconv.FormatInt(int64(v), 10) + \")\"\n}", d.cName+"(")
}

func (s *source) structure(d *typeDecl, doc string) {
	if d.version != nil {
		doc += fmt.Sprintf(" A function given one with a zero Version sets that to [%s].", d.version.name)
	}
	if d.align > goAlign {
		doc += fmt.Sprintf(" C aligns it to %d bytes and Go cannot, so functions work on an aligned copy where needed.", d.align)
	}
	s.doc(doc)
	s.line("type %s struct {\n_ structs.HostLayout", d.name)
	if d.overAligned && d.align <= goAlign {
		s.line("_ [0]uint%d", d.align*8)
	}
	var end int64
	padTo := func(offset int64) {
		if offset > end {
			s.line("_ [%d]byte", offset-end)
		}
	}
	for _, f := range d.fields {
		padTo(f.offset)
		if f.members == nil {
			s.line("%s %s // %s", f.name, f.typ, f.cName)
		} else {
			s.line("%s %s // see the methods", f.name, f.typ)
		}
		end = f.offset + f.size
	}
	padTo(d.size)
	s.line("}")
	for _, f := range d.fields {
		s.accessors(d, f.members)
	}
}

func (s *source) accessors(d *typeDecl, members []*field) {
	for _, m := range members {
		if isFiller(m.cName) {
			continue
		}
		doc := fmt.Sprintf("%s returns the union's member %s, or nil if u is nil.", m.name, m.cName)
		if m.hasPointers {
			doc += " The garbage collector does not see pointers stored there: keep their targets alive until C has read them."
		}
		s.doc(doc)
		s.line("func (u *%s) %s() *%s {", d.name, m.name, m.typ)
		s.line("if u == nil {\nreturn nil\n}\nreturn (*%s)(unsafe.Pointer(&u.union))\n}", m.typ)
	}
}

// status writes the status enum and the error machinery, which is the same in
// every package but for the hand-written explain method.
func (s *source) status(a *api) {
	s.enum(a.status, fmt.Sprintf("%s is %s, the status of a call. Its constants are targets for [errors.Is].", a.status.name, a.status.cName))
	s.WriteString(strings.ReplaceAll(statusCode, "$Status", a.status.name))
}

// library writes what opens the library and makes its errors. Those belong to
// the package that declares the status.
func (s *source) library(a *api) {
	qualifier := a.status.name[:strings.Index(a.status.name, ".")+1]
	s.WriteString(strings.NewReplacer("$Status", a.status.name, "$Error", qualifier+"Error", "$Title", a.lib.title, "$Loader", a.lib.loaderName).Replace(libraryCode))
}

const statusCode = `
// Error returns the C name of v and, for the common failures, what to do.
func (v $Status) Error() string {
	if remedy, _ := v.explain(); remedy != "" {
		return v.String() + ": " + remedy
	}
	return v.String()
}

// Is reports whether v is a case of a standard error, such as
// [errors.ErrUnsupported].
func (v $Status) Is(target error) bool {
	_, kind := v.explain()
	return kind != nil && kind == target
}

// Error is a failed call. [errors.Is] matches it with its Status, and
// [errors.As] can extract that. Calls that fail alike share one Error, so do not
// change it.
type Error struct {
	Func   string // the C function
	Status $Status
}

// Error returns the function, the status and, for the common ones, what to do.
func (e *Error) Error() string {
	if e == nil {
		return "<nil>"
	}
	return e.Func + ": " + e.Status.Error()
}

// Is reports whether target is e's status or a standard error that covers it.
// Unlike unwrapping the status, it does not allocate.
func (e *Error) Is(target error) bool {
	status, ok := target.($Status)
	return e != nil && (ok && status == e.Status || e.Status.Is(target))
}

// As stores e's status in target if that is a *[$Status].
func (e *Error) As(target any) bool {
	status, ok := target.(*$Status)
	if !ok || e == nil || status == nil {
		return false
	}
	*status = e.Status
	return true
}
`

const libraryCode = `
var lib = ffi.Library{Name: "$Title", Open: open, NewError: newError}

func open() (ffi.Symbols, error) { return loader.Open(loader.$Loader) }

func newError(function string, status uint32) error {
	return &$Error{Func: function, Status: $Status(status)}
}
`
