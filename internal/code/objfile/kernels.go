package objfile

import (
	"bytes"
	"strings"

	"github.com/purecuda/purecuda/internal/code/cxxtype"
)

// Kernels returns the symbols of the kernels that a cubin or PTX defines, which
// must have passed [Inspect]. Other formats give none.
func Kernels(data []byte) (symbols []string) {
	if !hasMagic(data, elfMagic) {
		eachPTXKernel(data, func(symbol string, _ []cxxtype.Type) { symbols = append(symbols, symbol) })
		return symbols
	}
	const isKernel = 0x10 // in st_other
	sections, _ := readSections(data, Cubin)
	for _, s := range sections {
		for rest := s.data; s.kind == shtSymtab && len(rest) > 0; rest = rest[symbolSize:] {
			if defined := le.Uint16(rest[6:]) != 0; defined && rest[5]&isKernel != 0 {
				name, _, _ := bytes.Cut(sections[s.link].data[le.Uint32(rest):], []byte{0})
				symbols = append(symbols, string(name))
			}
		}
	}
	return symbols
}

// IsRelocatable reports whether data, which has passed [Inspect], is ELF that
// has yet to be linked.
func IsRelocatable(data []byte) bool {
	return hasMagic(data, elfMagic) && le.Uint16(data[16:]) == typeRel
}

// PTXParams returns, by symbol, what PTX declares about the parameters of its
// kernels: integers and floats by PTX's names, such as ".f32", and some pointers.
// Other formats give none.
func PTXParams(data []byte) map[string][]cxxtype.Type {
	kernels := map[string][]cxxtype.Type{}
	eachPTXKernel(data, func(symbol string, params []cxxtype.Type) { kernels[symbol] = params })
	return kernels
}

func eachPTXKernel(text []byte, visit func(symbol string, params []cxxtype.Type)) {
	s := ptxScanner{rest: text}
	if string(s.next()) != ".version" {
		return
	}
	for token := s.next(); token != nil; token = s.next() {
		if string(token) != ".entry" {
			continue
		}
		symbol := string(s.next())
		var params []cxxtype.Type
		for token = s.next(); token != nil && token[0] != '{' && token[0] != ';'; token = s.next() {
			switch word, last := string(token), len(params)-1; {
			case word == ".param":
				params = append(params, cxxtype.Type{})
			case last < 0:
			case word == ".ptr":
				params[last] = cxxtype.Type{Name: "void", Pointer: true}
			case word == "[":
				params[last] = cxxtype.Type{}
			case strings.HasPrefix(word, ".") && !(cxxtype.Type{Name: word}).Opaque():
				params[last].Name = word
			}
		}
		if string(token) == "{" { // and not only declared
			visit(symbol, params)
		}
	}
}
