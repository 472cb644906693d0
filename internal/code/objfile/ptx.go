package objfile

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// checkPTX checks what a cut would break: the opening directives, brackets and
// the last statement. The grammar is left to the assembler, which reads no
// further than the terminator.
func checkPTX(text []byte) (arch string, err error) {
	s := ptxScanner{rest: text}
	if string(s.next()) != ".version" {
		return "", errUnknown
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return "", fmt.Errorf("line %d has a NUL byte", 1+bytes.Count(text[:at], []byte("\n")))
	}
	var depth int
	var inTarget, inDeclaration bool
	for token := s.next(); token != nil; token = s.next() {
		switch string(token) {
		case "{", "(":
			depth++
		case ")":
			depth--
		case "}":
			depth--
			inDeclaration = false
		case ";":
			inDeclaration = false
		case ".target":
			inTarget = true
		case ".visible", ".extern", ".weak", ".common", ".entry", ".func", ".global", ".const", ".shared":
			inDeclaration = true
		default:
			if inTarget && arch == "" && (hasMagic(token, "sm_") || hasMagic(token, "compute_")) {
				arch = strings.Replace(string(token), "compute_", "sm_", 1)
			}
		}
	}
	switch {
	case s.unclosed:
		return "", errors.New("it ends inside a comment")
	case arch == "":
		return "", errors.New("it has no .target directive that names an architecture")
	case depth != 0:
		return "", errors.New("its brackets do not pair up")
	case inDeclaration:
		return "", errors.New("it ends inside a declaration")
	}
	return arch, nil
}

// ptxScanner splits PTX into words and single marks, dropping comments.
type ptxScanner struct {
	rest     []byte
	unclosed bool // the text ended inside a block comment
}

// next returns the next token, or nil at the end.
func (s *ptxScanner) next() []byte {
	for len(s.rest) > 0 {
		n := 1
		switch c := s.rest[0]; {
		case c == ' ' || '\t' <= c && c <= '\r':
			s.rest = s.rest[1:]
			continue
		case hasMagic(s.rest, "//"):
			_, s.rest, _ = bytes.Cut(s.rest, []byte("\n"))
			continue
		case hasMagic(s.rest, "/*"):
			var closed bool
			_, s.rest, closed = bytes.Cut(s.rest[2:], []byte("*/"))
			s.unclosed = !closed
			continue
		case c == '"':
			for n < len(s.rest) && s.rest[n] != '"' && s.rest[n] != '\n' {
				n++
			}
			n = min(n+1, len(s.rest))
		case c == '.' || isWordByte(c):
			for n < len(s.rest) && isWordByte(s.rest[n]) {
				n++
			}
		}
		token := s.rest[:n]
		s.rest = s.rest[n:]
		return token
	}
	return nil
}

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '$' || c == '%'
}
