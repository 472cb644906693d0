package cxxtype

import "strings"

// Readable returns a function's name for people, without its parameters. Template
// arguments that [Demangle] cannot read become "<...>". A symbol that is not
// mangled, or whose name cannot be read at all, is returned as it is.
func Readable(symbol string) string {
	rest, mangled := strings.CutPrefix(TrimStatic(symbol), "_Z")
	if !mangled {
		return symbol
	}
	if d := (demangler{rest: rest}); len(rest) <= longestSymbol {
		if name := d.name(true); !d.failed && name.text != "" {
			return name.text
		}
	}
	d, name := demangler{rest: strings.TrimPrefix(rest, "N")}, ""
	for !d.failed {
		if name = qualify(name, d.identifier()); name != "" && d.take("I") {
			return name + "<...>"
		}
	}
	return symbol
}
