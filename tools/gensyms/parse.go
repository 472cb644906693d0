package main

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"modernc.org/cc/v4"
)

// unit is a library's headers from one toolkit, parsed.
type unit struct {
	toolkit   *toolkit
	typedefs  []typedef
	functions []prototype
	macros    []*cc.Macro // in header order
	scope     *cc.Scope
}

type typedef struct {
	name    string
	typ     cc.Type
	aliasOf string // the typedef that this one merely renames
}

type prototype struct {
	symbol     string
	typ        *cc.FunctionType
	deprecated bool
}

// parse reads lib's headers with the macros in defines set, followed by extra.
func parse(lib *library, tk *toolkit, defines []string, extra string) (*unit, error) {
	abi, err := cc.NewABI("linux", "amd64")
	if err != nil {
		return nil, err
	}
	var source strings.Builder
	for _, name := range slices.Concat(lib.defines, defines) {
		fmt.Fprintf(&source, "#define %s\n", name)
	}
	files := systemHeaders()
	for _, header := range lib.headers {
		text, err := tk.read(header)
		if err != nil {
			return nil, err
		}
		if lib.cxxOnly != "" {
			files[systemDir+"/"+header] = &fstest.MapFile{Data: []byte(regexp.MustCompile(lib.cxxOnly).ReplaceAllString(text, "#if 1$1"))}
		}
		fmt.Fprintf(&source, "#include <%s>\n", header)
	}
	paths := append([]string{systemDir}, tk.includes...)
	config := &cc.Config{ABI: abi, FS: files, IncludePaths: paths, SysIncludePaths: paths, Header: true}
	ast, err := cc.Translate(config, []cc.Source{
		{Name: "<predefined>", Value: prelude},
		{Name: "<gensyms>", Value: source.String() + extra},
	})
	if err != nil {
		return nil, fmt.Errorf("parsing the CUDA %v headers: %w", tk.version, err)
	}

	u := &unit{toolkit: tk, scope: ast.Scope}
	header := func(n cc.Node) int { return slices.Index(lib.headers, filepath.Base(n.Position().Filename)) }
	for tu := ast.TranslationUnit; tu != nil; tu = tu.TranslationUnit {
		if d := tu.ExternalDeclaration.Declaration; d != nil && d.InitDeclaratorList != nil && header(d.InitDeclaratorList.InitDeclarator.Declarator) >= 0 {
			if err := u.declare(d); err != nil {
				return nil, err
			}
		}
	}
	u.macros = slices.DeleteFunc(slices.Collect(maps.Values(ast.Macros)), func(m *cc.Macro) bool { return header(m) < 0 })
	slices.SortFunc(u.macros, func(a, b *cc.Macro) int {
		return cmp.Or(header(a)-header(b), a.Position().Line-b.Position().Line)
	})
	return u, nil
}

func (u *unit) declare(decl *cc.Declaration) error {
	var base string // the typedef name of the declaration's base type
	for s := decl.DeclarationSpecifiers; s != nil; s = s.DeclarationSpecifiers {
		if t := s.TypeSpecifier; t != nil && t.Case == cc.TypeSpecifierTypeName {
			base = t.Token.SrcStr()
		}
	}
	deprecated := strings.Contains(cc.NodeSource(decl.DeclarationSpecifiers), "deprecated")
	for l := decl.InitDeclaratorList; l != nil; l = l.InitDeclaratorList {
		d := l.InitDeclarator.Declarator
		fn, isFunc := d.Type().(*cc.FunctionType)
		switch {
		case d.IsTypename():
			t := typedef{name: d.Name(), typ: d.Type()}
			if d.Pointer == nil && d.DirectDeclarator.Case == cc.DirectDeclaratorIdent {
				t.aliasOf, base = base, cmp.Or(base, t.name)
			}
			if t.aliasOf == "" {
				t.aliasOf = u.enumTypedef(t.typ)
			}
			u.typedefs = append(u.typedefs, t)
		case isFunc:
			u.functions = append(u.functions, prototype{d.Name(), fn, deprecated})
		default:
			return fmt.Errorf("%v: %s is a variable, which cannot be bound", d.Position(), d.Name())
		}
	}
	return nil
}

// enumTypedef returns the name that an earlier typedef gave to t, if t is an
// enum with a tag.
func (u *unit) enumTypedef(t cc.Type) string {
	tag := func(t cc.Type) string {
		if enum, ok := t.(*cc.EnumType); ok {
			token := enum.Tag()
			return token.SrcStr()
		}
		return ""
	}
	for _, earlier := range u.typedefs {
		if tag(t) != "" && tag(t) == tag(earlier.typ) {
			return earlier.name
		}
	}
	return ""
}

// macroTokens returns the text of each token that m is replaced with.
func macroTokens(m *cc.Macro) []string {
	var tokens []string
	for _, t := range m.ReplacementList() {
		if text := strings.TrimSpace(t.SrcStr()); text != "" {
			tokens = append(tokens, text)
		}
	}
	return tokens
}

// evaluate has the C parser compute integer macros, which may use sizeof and casts.
func evaluate(lib *library, tk *toolkit, macros []string) (map[string]int64, error) {
	const prefix = "gensyms_"
	var source strings.Builder
	for _, name := range macros {
		fmt.Fprintf(&source, "enum { %s%s = (long long)(%[2]s) };\n", prefix, name)
	}
	u, err := parse(lib, tk, nil, source.String())
	if err != nil {
		return nil, fmt.Errorf("a macro is not an integer; list it as omitted: %w", err)
	}
	values := make(map[string]int64)
	for _, name := range macros {
		var ok bool
		if values[name], ok = integer(u.scope.Nodes[prefix+name][0].(*cc.Enumerator).Value()); !ok {
			return nil, fmt.Errorf("macro %s is not an integer; list it as omitted", name)
		}
	}
	return values, nil
}

func integer(v cc.Value) (int64, bool) {
	switch v := v.(type) {
	case cc.Int64Value:
		return int64(v), true
	case cc.UInt64Value:
		return int64(v), true
	}
	return 0, false
}
