package main

import "fmt"

// facts writes the tables with which tests compare what the Go compiler made of
// the package and what C compilers make of the headers.
func (s *source) facts(a *api) {
	s.line("\nvar generated = bindtest.Package{")
	s.line("Headers: %#v,", a.lib.headers)
	if a.lib.defines != nil {
		s.line("Defines: %#v,", a.lib.defines)
	}
	if a.lib.legacyDefine != "" {
		s.line("LegacyDefine: %q,", a.lib.legacyDefine)
	}
	if a.lib.cxxOnly != "" {
		s.line("CXXOnly: %#q,", a.lib.cxxOnly)
	}
	if a.unbound != nil {
		s.line("Omitted: []string{")
		for _, symbol := range a.unbound {
			s.line("%q,", symbol)
		}
		s.line("},")
	}
	s.line("Functions: []bindtest.Function{")
	for _, f := range a.functions {
		s.line("{Go: %s, Proc: &proc%[1]s},", f.name)
	}
	s.line("},\nLayouts: []bindtest.Layout{")
	for _, d := range a.types {
		if d.kind != kindAlias {
			s.layout(d)
		}
	}
	s.line("},\nValues: []bindtest.Value{")
	values := a.constants
	for _, d := range a.types {
		values = append(values[:len(values):len(values)], d.values...)
	}
	for _, c := range values {
		if !c.isText {
			s.line("{C: %q, Go: int64(%s)},", c.cName, c.name)
		}
	}
	s.line("},\n}")
}

func (s *source) layout(d *typeDecl) {
	var members []string // each is the C name, "=", and the Go field or method
	for _, f := range d.fields {
		list := f.members
		if list == nil {
			list = []*field{f}
		}
		for _, m := range list {
			if inUnion := d.kind == kindUnion || f.members != nil; !inUnion || !isFiller(m.cName) {
				members = append(members, m.cName+"="+m.name)
			}
		}
	}
	line := fmt.Sprintf("{C: %q, Go: (*%s)(nil)", d.cType, d.name)
	if d.align > goAlign {
		line += fmt.Sprintf(", Align: %d", d.align)
	}
	if members != nil {
		line += fmt.Sprintf(", Members: %#v", members)
	}
	s.line("%s},", line)
}
