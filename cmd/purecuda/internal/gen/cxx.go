package gen

import (
	"debug/dwarf"
	"fmt"
	"regexp"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/purecuda/purecuda/internal/code/cxxtype"
)

// A cName is the name of something in C++.
type cName struct {
	qualified string // such as "ns::scale<float>"
	params    string // such as "(float*, int)", for a function with C++ linkage
}

// fileScopeName matches the scope that the compiler makes up for what is local to a file.
var fileScopeName = regexp.MustCompile(`\b_INTERNAL_\w+::`)

// identity returns what a symbol has in common in all builds of a source. The
// made-up names inside it depend on what else is compiled.
func identity(symbol string) string {
	return fileScopeName.ReplaceAllString(demangle.Filter(cxxtype.TrimStatic(symbol)), "")
}

// parseName reads a name from debug information, which may be mangled.
func parseName(name string) cName {
	name = cxxtype.TrimStatic(name)
	tree, err := demangle.ToAST(name)
	if err != nil {
		return cName{qualified: name}
	}
	spell := func(tree demangle.AST) string {
		return strings.ReplaceAll(fileScopeName.ReplaceAllString(demangle.ASTToString(tree), ""), "(anonymous namespace)::", "")
	}
	if typed, ok := tree.(*demangle.Typed); ok {
		if function, ok := typed.Type.(*demangle.FunctionType); ok {
			return cName{spell(typed.Name), spell(&demangle.FunctionType{Args: function.Args})}
		}
	}
	return cName{qualified: spell(tree)}
}

// scope matches a namespace or class before a name, once it has no template arguments inside it.
var scope = regexp.MustCompile(`\w*(<[^<>]*>)?::`)

// short returns the name without scopes, also in its template arguments. NVRTC 13
// gives no more than that for a struct.
func (n cName) short() string {
	name := n.qualified
	// The scopes at the top level go first, whatever is nested in them.
	for i, depth := len(name)-1, 0; i > 0; i-- {
		switch {
		case name[i] == '>':
			depth++
		case name[i] == '<':
			depth--
		case depth == 0 && name[i-1:i+1] == "::":
			return scope.ReplaceAllString(name[i+1:], "")
		}
	}
	return scope.ReplaceAllString(name, "")
}

// unnamedType matches what the compilers and the demangler call a type with no name.
var unnamedType = regexp.MustCompile(`^(|__[CE]\d+|.*\{unnamed type#\d+\}|<unnamed.*)$`)

func (n cName) unnamed() bool { return unnamedType.MatchString(n.short()) }

// sameName reports whether two spellings differ only by white space.
func sameName(a, b string) bool {
	return strings.Join(strings.Fields(a), "") == strings.Join(strings.Fields(b), "")
}

// peel removes one qualifier or typedef, or returns nil.
func peel(t dwarf.Type) dwarf.Type {
	switch t := t.(type) {
	case *dwarf.QualType:
		return t.Type
	case *dwarf.TypedefType:
		return t.Type
	}
	return nil
}

// underlying removes all qualifiers and typedefs.
func underlying(t dwarf.Type) dwarf.Type {
	for peel(t) != nil {
		t = peel(t)
	}
	return t
}

func isConst(t dwarf.Type) bool {
	for ; t != nil; t = peel(t) {
		if qualified, ok := t.(*dwarf.QualType); ok && qualified.Qual == "const" {
			return true
		}
		if array, ok := t.(*dwarf.ArrayType); ok {
			return isConst(array.Type)
		}
	}
	return false
}

// declaration writes a name with its type as C++ would, for comments and messages.
func declaration(t dwarf.Type, name string) string {
	base := func(text string) string { return strings.TrimSpace(text + " " + name) }
	named := func(kind, text string) string {
		if n := parseName(text); !n.unnamed() {
			return base(n.short())
		}
		return base(kind + " {...}")
	}
	switch t := t.(type) {
	case *dwarf.QualType:
		if _, ok := t.Type.(*dwarf.PtrType); ok {
			return declaration(t.Type, base(t.Qual))
		}
		return t.Qual + " " + declaration(t.Type, name)
	case *dwarf.PtrType:
		return declaration(t.Type, "*"+name)
	case *dwarf.ArrayType:
		if strings.HasPrefix(name, "*") {
			name = "(" + name + ")"
		}
		return declaration(t.Type, fmt.Sprintf("%s[%d]", name, t.Count))
	case *dwarf.FuncType:
		return declaration(t.ReturnType, "("+name+")(...)")
	case *dwarf.StructType:
		return named(t.Kind, t.StructName)
	case *dwarf.EnumType:
		return named("enum", t.EnumName)
	case *dwarf.TypedefType:
		return base(parseName(t.Name).short())
	case *dwarf.UnsupportedType:
		return name
	case *dwarf.VoidType:
		return base("void")
	}
	return base(strings.NewReplacer("**128-BIT SIGNED INTEGER**", "__int128", "**128-BIT UNSIGNED INTEGER**", "unsigned __int128").Replace(t.Common().Name))
}
