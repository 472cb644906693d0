package main

import (
	"fmt"
	"slices"
	"strings"
)

func (s *source) function(a *api, f *function) {
	proc := "proc" + f.name
	var params []string
	for _, p := range f.params {
		params = append(params, p.name+" "+p.typ)
	}
	results := "error"
	if f.result != "" && f.result != noResult {
		results = "(" + f.result + ", error)"
	}
	s.doc(functionDoc(a, f)...)
	s.line("func %s(%s) %s {", f.name, strings.Join(params, ", "), results)

	// values are the arguments as Go types that have C's representation.
	values := make([]param, len(f.params))
	for i, p := range f.params {
		values[i] = s.prepare(proc, p)
	}
	var args, types []string
	if slices.ContainsFunc(values, func(v param) bool { return v.passing == passTyped }) {
		for _, v := range values {
			args, types = append(args, v.name), append(types, v.typ)
		}
		s.line("call, err := ffi.Typed[func(%s) uint32](&%s)", strings.Join(types, ", "), proc)
		s.line("if err != nil {\nreturn err\n}")
		s.line("return %s.Check(call(%s))", proc, strings.Join(args, ", "))
	} else {
		for _, v := range values {
			args = append(args, word(v))
		}
		switch list := strings.Join(args, ", "); f.result {
		case "":
			s.line("return %s.Call%d(%s)", proc, len(args), list)
		case "string":
			s.line("return %s.CallText(%s)", proc, list)
		case noResult:
			s.line("_, err := %s.CallValue(%s)\nreturn err", proc, list)
		default:
			s.line("result, err := %s.CallValue(%s)\nreturn %s(result), err", proc, list, f.result)
		}
	}
	s.line("}")

	fields := fmt.Sprintf("Lib: &lib, Name: %q, Symbol: %q", f.cName, f.symbol)
	if f.fallbacks != nil {
		fields += fmt.Sprintf(", Fallbacks: %#v", f.fallbacks)
	}
	if f.since != "" {
		fields += fmt.Sprintf(", Since: %q", f.since)
	}
	s.line("\nvar %s = ffi.Proc{%s}", proc, fields)
}

// prepare writes the statements that get p ready for C, and returns the result.
func (s *source) prepare(proc string, p *param) param {
	local := "c" + exported(p.name)
	convert := func(call, typ string) param {
		s.line("%s, err := ffi.%s", local, call)
		s.line("if err != nil {\nreturn %s.BadArgument(%q, err)\n}", proc, p.name)
		return param{name: local, typ: typ, passing: passPointer}
	}
	switch {
	case p.passing == passString:
		return convert("CString("+p.name+")", "*byte")
	case p.passing == passStringOrNil:
		return convert("CStringOrNil("+p.name+")", "*byte")
	case p.passing == passStrings:
		return convert("CStrings("+p.name+", int("+p.count+"))", "**byte")
	case p.passing == passStringOut:
		s.line("%s := ffi.NewStringOut(%s)\ndefer %[1]s.Store()", local, p.name)
		return param{name: local + ".Arg()", typ: "**byte", passing: passPointer}
	case p.passing == passEither:
		s.line("defer runtime.KeepAlive(%s)", p.name)
		return param{name: p.name + ".Addr()", typ: "uintptr"}
	case p.target != nil && p.target.align > goAlign:
		s.line("%s := ffi.Align(%s, %d)\ndefer ffi.CopyBack(%[2]s, %[1]s)", local, p.name, p.target.align)
		return param{name: local, typ: p.typ, passing: passPointer}
	case p.target != nil && p.target.version != nil:
		s.line("if %s != nil && %[1]s.Version == 0 {\n%[1]s.Version = %s\n}", p.name, p.target.version.name)
	}
	return *p
}

// word returns the expression that passes v in an integer register.
func word(v param) string {
	switch {
	case v.passing == passPointer:
		return "uintptr(unsafe.Pointer(" + v.name + "))"
	case v.passing == passWord:
		return "ffi.Word(" + v.name + ")"
	case v.typ == "uintptr":
		return v.name
	}
	return "uintptr(" + v.name + ")"
}

func functionDoc(a *api, f *function) []string {
	doc := fmt.Sprintf("%s calls %s", f.name, f.cName)
	if f.symbol != f.cName {
		doc += ", bound to " + f.symbol
	}
	doc += "."
	if f.since != "" {
		doc += fmt.Sprintf(" It needs CUDA %s.", f.since)
	}
	if f.replacedBy != "" {
		doc += fmt.Sprintf(" It is an earlier revision of [%s], for versions that lack that.", f.replacedBy)
	}
	if f.dropped {
		doc += fmt.Sprintf(" %s no longer has it.", a.release)
	}
	for _, p := range f.params {
		switch p.passing {
		case passStringOrNil:
			doc += fmt.Sprintf(" An empty %s is passed as NULL.", p.name)
		case passStrings:
			doc += fmt.Sprintf(" It passes the first %s strings of %s.", p.count, p.name)
		}
	}
	if f.deprecated {
		return []string{doc, "Deprecated: The C function is deprecated."}
	}
	return []string{doc}
}
