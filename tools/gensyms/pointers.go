package main

import (
	"regexp"
	"strings"

	"modernc.org/cc/v4"
)

// eitherPointer is the generic Go type for an address on the host or the device.
const eitherPointer = "cudax.Pointer"

// A pointerRule says where the pointers that match point, which C's types do not.
type pointerRule struct {
	place   string         // host, device or either
	pattern *regexp.Regexp // matches the whole of function.parameter or type.field
}

// pointerRules reads lines of a place and a pattern. The first match counts.
func pointerRules(table string) []pointerRule {
	var rules []pointerRule
	for line := range strings.Lines(strings.TrimSpace(table)) {
		words := strings.Fields(line)
		rules = append(rules, pointerRule{words[0], regexp.MustCompile("^(?:" + words[1] + ")$")})
	}
	return rules
}

// pointerType returns the Go type of the pointer at where. One that no rule
// matches is a Go pointer, unless it could be the address of an array of data.
func (b *builder) pointerType(where string, t *cc.PointerType) string {
	for _, rule := range b.lib.pointers {
		if !rule.pattern.MatchString(where) {
			continue
		}
		b.applied["pointer "+rule.pattern.String()] = true
		switch {
		case rule.place == "device":
			return "cuda.DevicePtr"
		case rule.place == "either" && isVoidPointer(t):
			return eitherPointer + "[cudax.Void]"
		case rule.place == "either":
			return eitherPointer + "[" + b.goType(where, t.Elem()) + "]"
		}
		return b.goType(where, t)
	}
	typ := b.goType(where, t)
	switch strings.TrimLeft(typ, "*") {
	case "unsafe.Pointer", "float32", "float64", "complex64", "complex128", "uint16":
		b.problem("%s may point to the host or to the device; add a pointer rule", where)
	}
	return typ
}
