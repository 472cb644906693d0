package objfile

import "bytes"

// Exports returns the functions and variables that a cubin or PTX defines for
// other code, leaving out the weak ones, which may be defined twice. It also
// reports whether a linker will look at them: it passes over a cubin that is
// already a whole program. Other formats, and damaged code, give no names.
func Exports(data []byte) (names []string, linkable bool) {
	if !hasMagic(data, elfMagic) {
		return ptxExports(data), true
	}
	if kind, _, err := checkELF(data, anywhere); err != nil || kind != Cubin {
		return nil, true
	}
	sections, _ := readSections(data, Cubin) // checked above, as is each index below
	for _, s := range sections {
		for rest := s.data; s.kind == shtSymtab && len(rest) > 0; rest = rest[symbolSize:] {
			const bindGlobal = 1
			if index := le.Uint16(rest[6:]); rest[4]>>4 == bindGlobal && index != 0 && index < firstReserved {
				name, _, _ := bytes.Cut(sections[s.link].data[le.Uint32(rest):], []byte{0})
				names = append(names, string(name))
			}
		}
	}
	return names, le.Uint16(data[16:]) == typeRel
}

func ptxExports(text []byte) (names []string) {
	s := ptxScanner{rest: text}
	if string(s.next()) != ".version" {
		return nil
	}
	for token := s.next(); token != nil; token = s.next() {
		if string(token) == ".visible" {
			if name, defined := s.declaration(); defined && name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// declaration reads up to a body, an initialiser or a semicolon. The name is the
// first word outside brackets that is neither a directive nor a number.
func (s *ptxScanner) declaration() (name string, defined bool) {
	depth, function := 0, false
	for token := s.next(); token != nil; token = s.next() {
		switch word := string(token); word {
		case "(":
			depth++
		case ")":
			depth--
		case ".func", ".entry":
			function = true
		case "{", "=":
			return name, true
		case ";":
			return name, !function
		default:
			if name == "" && depth == 0 && isWordByte(word[0]) && (word[0] < '0' || word[0] > '9') {
				name = word
			}
		}
	}
	return "", false
}
