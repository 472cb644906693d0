package main

import (
	"fmt"
	"slices"
	"strings"

	"modernc.org/cc/v4"
)

// addFunctions binds every prototype of the first unit, then those that only
// the other units have.
func (b *builder) addFunctions(units []*unit) {
	var current, older []prototype
	seen := map[string]bool{}
	for i, u := range units {
		for _, p := range u.functions {
			if b.omit(p.symbol) && !slices.Contains(b.unbound, p.symbol) {
				b.unbound = append(b.unbound, p.symbol)
			}
			if seen[p.symbol] || b.omit(p.symbol) {
				continue
			}
			seen[p.symbol] = true
			if i == 0 {
				current = append(current, p)
			} else {
				older = append(older, p)
			}
		}
	}
	for _, m := range units[0].macros {
		for _, token := range macroTokens(m) {
			if seen[token] && !m.IsFnLike {
				b.renamed[m.Name.SrcStr()] = token
			}
		}
	}
	revisions := map[string]int{}
	for _, p := range current {
		revisions[family(p.symbol)]++
	}

	selected := map[string]string{} // family to the Go name of its default revision
	for _, p := range current {
		base := family(p.symbol)
		f := b.function(p, units)
		isDefault := b.renamed[base] == p.symbol || base == p.symbol
		if isDefault {
			f.cName = base
		}
		f.name = b.name(p.symbol, p.symbol, b.lib.revisionNames(p.symbol, isDefault || revisions[base] == 1)...)
		if isDefault || selected[base] == "" {
			selected[base] = f.name
		}
	}
	for _, p := range older {
		f := b.function(p, units)
		f.replacedBy = selected[family(p.symbol)]
		f.dropped = f.replacedBy == ""
		f.name = b.name(p.symbol, p.symbol, b.lib.revisionNames(p.symbol, f.dropped && revision(p.symbol) == 0)...)
	}
	for _, f := range b.functions {
		f.area = b.lib.area(f.name)
	}
}

func (b *builder) function(p prototype, units []*unit) *function {
	f := &function{cName: p.symbol, symbol: p.symbol, since: b.since[p.symbol], deprecated: p.deprecated}
	b.functions = append(b.functions, f)
	if b.lib.fallback != "" {
		for _, u := range units {
			symbol := fmt.Sprintf(b.lib.fallback, p.symbol, u.toolkit.version.major(), 0)
			versioned := fmt.Sprintf(b.lib.fallback, p.symbol, u.toolkit.version.major(), u.toolkit.version%1000/10)
			if len(u.scope.Nodes[versioned]) > 0 && !slices.Contains(f.fallbacks, symbol) {
				f.fallbacks = append(f.fallbacks, symbol)
			}
		}
	}
	switch result := p.typ.Result(); {
	case p.typ.IsVariadic():
		b.problem("%s: only functions of fixed arity are supported", p.symbol)
	case b.declared(result) == b.status:
	case isString(result):
		f.result = "string"
	case result.Kind() == cc.Void:
		f.result = noResult
	case cc.IsIntegerType(result):
		f.result = b.goType(p.symbol, result)
	default:
		b.problem("%s: a result must be a status, a string, an integer or void", p.symbol)
	}
	for i, cParam := range parameters(p.typ) {
		name := cParam.Name()
		if name == "" {
			name = fmt.Sprint("arg", i+1)
		}
		f.params = append(f.params, b.param(f, name, cParam.Type().Decay()))
	}
	if f.result != "" && slices.ContainsFunc(f.params, func(p *param) bool { return p.passing != passInteger }) {
		b.problem("%s: a function that returns no status can take only integers", p.symbol)
	}
	return f
}

func parameters(fn *cc.FunctionType) []*cc.Parameter {
	params := fn.Parameters()
	if len(params) == 1 && params[0].Type().Kind() == cc.Void {
		return nil
	}
	return params
}

func (b *builder) param(f *function, cName string, t cc.Type) *param {
	where := family(f.symbol) + "." + cName
	p := &param{name: paramName(cName)}
	pointer, isPointer := t.(*cc.PointerType)
	switch {
	case isString(t) && b.lib.retype[where] == "":
		p.typ, p.passing = "string", passString
		if _, ok := b.patch("nullable", b.lib.nullable, where); ok {
			p.passing = passStringOrNil
		}
	case isPointer && isString(pointer.Elem()):
		// After a count this is a list of strings; on its own it is a result.
		p.typ, p.passing = "*string", passStringOut
		for _, earlier := range f.params {
			if strings.HasPrefix(earlier.name, "num") && earlier.passing == passInteger {
				p.typ, p.passing, p.count = "[]string", passStrings, earlier.name
			}
		}
	default:
		p.typ = b.patchedType(where, cName, t)
		switch {
		case p.typ == "unsafe.Pointer":
			p.passing = passUnsafe
		case strings.HasPrefix(p.typ, eitherPointer):
			p.passing = passEither
		case strings.HasPrefix(p.typ, "*"):
			p.passing, p.target = passPointer, b.declared(pointer.Elem())
		case t.Kind() == cc.Float || t.Kind() == cc.Double:
			p.passing = passTyped
		case t.Kind() == cc.Struct || t.Kind() == cc.Union:
			p.passing = passTyped
			if slices.Contains([]int64{1, 2, 4, 8}, t.Size()) && onlyIntegers(t) {
				p.passing = passWord
			}
		}
	}
	return p
}

// isString reports whether t is const char *.
func isString(t cc.Type) bool {
	p, ok := t.(*cc.PointerType)
	return ok && p.Elem().Kind() == cc.Char && p.Elem().Attributes().IsConst()
}

func onlyIntegers(t cc.Type) bool {
	switch t := t.(type) {
	case aggregate:
		for i := range t.NumFields() {
			if !onlyIntegers(t.FieldByIndex(i).Type()) {
				return false
			}
		}
		return true
	case *cc.ArrayType:
		return onlyIntegers(t.Elem())
	}
	return cc.IsIntegerType(t)
}
