package main

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
)

// omit reports whether a patch leaves the C name out, and notes the reason.
func (b *builder) omit(cName string) bool {
	for _, pattern := range slices.Sorted(maps.Keys(b.lib.omit)) {
		if ok, _ := path.Match(pattern, cName); ok { // a bad pattern ends up as an unused patch
			b.omitted[cName], _ = b.patch("omit", b.lib.omit, pattern)
			return true
		}
	}
	return false
}

var (
	comment   = regexp.MustCompile(`(?s)/\*.*?\*/|//[^\n]*`)
	callShape = regexp.MustCompile(`\b(_*(?:cu|nv|nccl)\w+)\s*\(`)
)

// explainOmissions searches the text of the headers for functions that the
// parser never saw because a conditional hides them. Each needs a reason.
func (b *builder) explainOmissions(tk *toolkit) error {
	bound := map[string]bool{}
	newest := map[string]int{}
	for _, f := range b.functions {
		bound[f.symbol] = true
		newest[family(f.symbol)] = max(newest[family(f.symbol)], revision(f.symbol))
	}
	for _, c := range b.constants {
		bound[c.cName] = true
	}
	for _, header := range b.lib.headers {
		text, err := tk.read(header)
		if err != nil {
			return err
		}
		for _, m := range callShape.FindAllStringSubmatch(comment.ReplaceAllString(text, " "), -1) {
			name := m[1]
			switch {
			case bound[name] || b.omitted[name] != "" || b.omit(name):
			case b.renamed[name] != "" && revision(name) == 0:
				b.omitted[name] = "as a symbol, an obsolete first revision; as a name, it means " + b.renamed[name] + ", which is bound"
			case revision(name) < newest[family(name)]:
				b.omitted[name] = "a revision that no supported toolkit declares for public use"
			default:
				b.problem("%s: %s is neither bound nor listed as omitted", header, name)
			}
		}
	}
	return nil
}

func encodeOmissions(omitted map[string]string) []byte {
	var out bytes.Buffer
	out.WriteString("# Written by gensyms: what the headers declare and the package leaves out, and why.\n")
	for _, name := range slices.Sorted(maps.Keys(omitted)) {
		fmt.Fprintf(&out, "%s: %s\n", name, omitted[name])
	}
	return out.Bytes()
}
