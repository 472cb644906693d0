package cxxtype

import (
	"strconv"
	"strings"
)

// A Function is what a mangled name says about a function.
type Function struct {
	// Name is qualified, and has no anonymous namespaces.
	Name   string
	Params []Type
	// Template reports that Name ends in template arguments.
	Template bool
}

// longestSymbol bounds the time and the recursion that reading a symbol takes.
const longestSymbol = 4 << 10

// Demangle reads a function's symbol, which CUDA mangles by the Itanium C++ ABI
// on every system. It reports false if the symbol is not mangled, or has a part
// that kernels seldom do, such as an expression or a lambda.
func Demangle(symbol string) (f Function, ok bool) {
	d := demangler{rest: TrimStatic(symbol)}
	if len(symbol) > longestSymbol || !d.take("_Z") {
		return f, false
	}
	name := d.name(true)
	if f.Name, f.Template = name.text, name.kind == instance; f.Template {
		d.arguments = name.parts
		d.typ() // the result
	}
	for d.rest != "" && !d.failed {
		for _, param := range expand(d.typ()) {
			f.Params = append(f.Params, param.asParameter())
		}
	}
	if len(f.Params) == 1 && f.Params[0] == (Type{Name: "void"}) {
		f.Params = nil
	}
	if d.failed {
		return Function{}, false
	}
	return f, true
}

// TrimStatic returns symbol without the name of its file, which relocatable code
// puts, after its length, before what is local to the file.
func TrimStatic(symbol string) string {
	rest, isStatic := strings.CutPrefix(symbol, "__nv_static_")
	digits, rest, _ := strings.Cut(rest, "_")
	if length, err := strconv.ParseUint(digits, 10, 16); isStatic && err == nil && int(length) < len(rest) {
		return rest[length+1:]
	}
	return symbol
}

// A node is a type, a name or a template argument.
type node struct {
	kind  nodeKind
	text  string  // as C++ writes it; of a qualified type, without the qualifiers
	parts []*node // what a pointer, an array or a qualifier applies to; the arguments of an instance or a pack
}

type nodeKind uint8

const (
	named nodeKind = iota
	instance
	pointer
	constant
	array
	pack
)

func (n *node) asParameter() Type {
	for n.kind == constant {
		n = n.parts[0]
	}
	if n.kind != pointer {
		return Type{Name: n.text}
	}
	t := Type{Pointer: true}
	// A pointer to an array addresses the array's elements.
	for n = n.parts[0]; n.kind == constant || n.kind == array; n = n.parts[0] {
		t.Const = t.Const || n.kind == constant
	}
	t.Name = n.text
	return t
}

// wrap returns a pointer to n, or n made const or an array.
func wrap(kind nodeKind, n *node) *node {
	wrapped := &node{kind, n.text, []*node{n}}
	if kind == pointer {
		wrapped.text = Type{Name: n.text, Pointer: true}.String()
	}
	return wrapped
}

// expand returns the types that n stands for: several if it is built on a pack.
func expand(n *node) []*node {
	switch n.kind {
	case pack:
		return n.parts
	case pointer, constant, array:
		var all []*node
		for _, inner := range expand(n.parts[0]) {
			all = append(all, wrap(n.kind, inner))
		}
		return all
	}
	return []*node{n}
}

// A demangler reads a symbol from the front. Once it has failed it reads no
// further, and what its methods return means nothing.
type demangler struct {
	rest      string
	failed    bool
	seen      []*node // what substitutions refer to
	arguments []*node // what template parameters refer to
}

func (d *demangler) fail() *node {
	d.rest, d.failed = "", true
	return new(node)
}

func (d *demangler) take(prefix string) (ok bool) {
	d.rest, ok = strings.CutPrefix(d.rest, prefix)
	return ok
}

// upTo returns the text before end, and moves past both.
func (d *demangler) upTo(end string) (text string) {
	text, rest, found := strings.Cut(d.rest, end)
	if d.rest = rest; !found {
		d.fail()
	}
	return text
}

func (d *demangler) remember(n *node) *node {
	d.seen = append(d.seen, n)
	return n
}

// reference reads the index of a substitution or a template parameter.
func (d *demangler) reference(list []*node, base int) *node {
	index := uint64(0)
	if digits := d.upTo("_"); digits != "" {
		n, err := strconv.ParseUint(digits, base, 16)
		if index = n + 1; err != nil {
			return d.fail()
		}
	}
	if index >= uint64(len(list)) {
		return d.fail()
	}
	return list[index]
}

// name reads a name, nested or not. Each of its prefixes can be substituted later,
// and so can all of it unless it is a function's.
func (d *demangler) name(ofFunction bool) *node {
	nested := d.take("N")
	n := new(node)
	if d.take("St") {
		n.text = "std"
	}
	for first := true; !d.failed; first = false {
		fresh := true
		switch {
		case first && d.take("S"):
			n, fresh = d.reference(d.seen, 36), false
		case first && d.take("T"):
			n = d.reference(d.arguments, 10)
		case !first && d.take("I"):
			n = d.instanceOf(n)
		default:
			n = &node{text: qualify(n.text, d.identifier())}
		}
		last := nested && d.take("E") || !nested && (n.kind == instance || !strings.HasPrefix(d.rest, "I"))
		if fresh && (!last || !ofFunction) {
			d.remember(n)
		}
		if last {
			break
		}
	}
	return n
}

func qualify(scope, name string) string {
	switch {
	case strings.HasPrefix(name, "_GLOBAL__N"), strings.HasPrefix(name, "_INTERNAL"):
		return scope // the compiler made it up for what is local to a file
	case scope == "":
		return name
	}
	return scope + "::" + name
}

func (d *demangler) identifier() string {
	d.take("L") // internal linkage
	after := strings.TrimLeft(d.rest, "0123456789")
	length, err := strconv.Atoi(d.rest[:len(d.rest)-len(after)])
	if err != nil || length > len(after) {
		return d.fail().text
	}
	if d.rest = after[length:]; d.take("B") {
		d.identifier() // an ABI tag
	}
	return after[:length]
}

func (d *demangler) instanceOf(template *node) *node {
	arguments := d.list()
	return &node{instance, template.text + "<" + arguments.text + ">", arguments.parts}
}

// list reads types and template arguments up to an E.
func (d *demangler) list() *node {
	const longestText = 1024 // substitutions can double it at each step
	all := &node{kind: pack}
	var texts []string
	for !d.take("E") && !d.failed {
		var n *node
		switch {
		case d.take("J"):
			n = d.list()
		case d.take("L"):
			d.typ()
			n = &node{text: strings.Replace(d.upTo("E"), "n", "-", 1)}
		default:
			n = d.typ()
		}
		all.parts, texts = append(all.parts, n), append(texts, n.text[:min(len(n.text), longestText)])
	}
	if all.text = strings.Join(texts, ", "); len(all.text) > longestText {
		all.text = "..."
	}
	return all
}

var builtins = [...]struct{ code, name string }{
	{"v", "void"}, {"b", "bool"}, {"c", "char"}, {"a", "signed char"}, {"h", "unsigned char"}, {"w", "wchar_t"},
	{"s", "short"}, {"t", "unsigned short"}, {"i", "int"}, {"j", "unsigned int"}, {"l", "long"}, {"m", "unsigned long"},
	{"x", "long long"}, {"y", "unsigned long long"}, {"n", "__int128"}, {"o", "unsigned __int128"},
	{"f", "float"}, {"d", "double"}, {"e", "long double"}, {"g", "__float128"},
	{"Du", "char8_t"}, {"Ds", "char16_t"}, {"Di", "char32_t"}, {"Dn", "nullptr_t"},
}

func (d *demangler) typ() *node {
	for _, b := range builtins {
		if d.take(b.code) {
			return &node{text: b.name}
		}
	}
	restricted, volatile, isConst := d.take("r"), d.take("V"), d.take("K")
	switch {
	case isConst:
		return d.remember(wrap(constant, d.typ()))
	case restricted, volatile, d.take("Dp"):
		return d.remember(d.typ())
	case d.take("P"), d.take("R"), d.take("O"): // a reference is passed as a pointer
		return d.remember(wrap(pointer, d.typ()))
	case d.take("A"):
		if strings.Trim(d.upTo("_"), "0123456789") != "" {
			return d.fail()
		}
		return d.remember(wrap(array, d.typ()))
	case d.take("F"):
		d.take("Y")
		d.list()
		return d.remember(&node{text: "function"})
	}
	return d.name(false)
}
