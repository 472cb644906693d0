package main

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// library says how one C library becomes a Go package.
type library struct {
	dir        string   // the package's folder
	title      string   // what messages call it
	loaderName string   // its constant in package loader
	headers    []string // in the order they are included
	defines    []string
	prefixes   []string // stripped from C names; the first match counts
	status     string   // the enum that functions return; empty for a package of types
	areas      []area

	// imports are the folders of the packages whose types the headers use.
	imports []string
	// versionMacros name the major and minor version of a library that is not
	// numbered as the toolkit is.
	versionMacros []string
	// pointers say which parameters and fields are device addresses.
	pointers []pointerRule

	// cxxOnly matches each conditional that hides plain C functions from C
	// compilers, after which its first group is kept.
	cxxOnly string

	// typedefHeaders date each function. Without them a .since table does.
	typedefHeaders []string
	// legacyDefine makes the headers declare older revisions too.
	legacyDefine string
	// fallback formats a function's versioned symbol from its name and a CUDA
	// major and minor version.
	fallback string

	patches
}

// patches are the exceptions to the general rules. Each is keyed by its C
// target, and is an error once that target is gone.
type patches struct {
	rename          map[string]string // C name to Go name
	retype          map[string]string // function.parameter or type.field to Go type
	nullable        map[string]string // function.parameter to what NULL means there
	omit            map[string]string // pattern of C names to the reason
	versionOf       map[string]string // macro to the struct whose version it is
	versionIsResult map[string]string // struct to why its version field is not filled in
}

// area is one generated file, which takes the Go names that match.
type area struct {
	file    string
	pattern *regexp.Regexp
}

// areas reads lines of a file name and a pattern. The first match counts.
func areas(table string) []area {
	var list []area
	for line := range strings.Lines(strings.TrimSpace(table)) {
		words := strings.Fields(line)
		list = append(list, area{words[0], regexp.MustCompile(words[1])})
	}
	return list
}

func (lib *library) area(goName string) string {
	for _, a := range lib.areas {
		if a.pattern.MatchString(goName) {
			return a.file
		}
	}
	return lib.pkg()
}

func (lib *library) pkg() string { return path.Base(lib.dir) }

// patch looks target up in one table of patches.
func (b *builder) patch(kind string, table map[string]string, target string) (string, bool) {
	value, ok := table[target]
	if ok {
		b.applied[kind+" "+target] = true
	}
	return value, ok
}

func (b *builder) checkPatches() {
	p := b.lib.patches
	tables := map[string]map[string]string{
		"rename": p.rename, "retype": p.retype, "nullable": p.nullable,
		"omit": p.omit, "versionOf": p.versionOf, "versionIsResult": p.versionIsResult,
	}
	for _, rule := range b.lib.pointers {
		if !b.applied["pointer "+rule.pattern.String()] {
			b.problem("the pointer rule %v has no target in the headers", rule.pattern)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(tables)) {
		for _, target := range slices.Sorted(maps.Keys(tables[kind])) {
			if !b.applied[kind+" "+target] {
				b.problem("the %s patch for %s has no target in the headers", kind, target)
			}
		}
	}
}
