package main

import (
	"errors"
	"fmt"
	"go/token"
)

// builder turns parsed headers into an api. It carries on after a problem, so
// that one run lists all that a new toolkit needs.
type builder struct {
	*api
	names    *record
	since    map[string]string
	foreign  map[string]*typeDecl // the types of other packages, and of Go itself
	byTag    map[string]*typeDecl // structs, for those that point to themselves
	renamed  map[string]string    // function macros, to the symbol each selects
	applied  map[string]bool      // patches that found their target
	problems []error
}

func build(lib *library, toolkits []*toolkit, names *record, since map[string]string, built map[string]*api) (*api, error) {
	var units []*unit
	for _, tk := range toolkits {
		u, err := parse(lib, tk, nil, "")
		if err != nil {
			return nil, err
		}
		units = append(units, u)
	}
	if lib.legacyDefine != "" {
		u, err := parse(lib, toolkits[0], []string{lib.legacyDefine}, "")
		if err != nil {
			return nil, err
		}
		units = append(units, u)
	}
	b := &builder{
		api:     &api{lib: lib, version: toolkits[0].version, omitted: map[string]string{}, byCName: map[string]*typeDecl{}},
		names:   names,
		since:   since,
		foreign: map[string]*typeDecl{},
		byTag:   map[string]*typeDecl{},
		renamed: map[string]string{},
		applied: map[string]bool{},
	}
	if err := errors.Join(b.importTypes(built), b.setRelease(toolkits[0])); err != nil {
		return nil, err
	}
	b.addTypes(units[0])
	if b.status == nil && lib.status != "" {
		return nil, fmt.Errorf("the headers have no enum %s", lib.status)
	}
	b.addFunctions(units)
	if err := b.addMacros(units[0]); err != nil {
		return nil, err
	}
	if err := b.explainOmissions(toolkits[0]); err != nil {
		return nil, err
	}
	b.checkPatches()
	return b.api, errors.Join(append(b.problems, names.checkComplete())...)
}

// importTypes makes the types of the imported packages known by qualified names.
func (b *builder) importTypes(built map[string]*api) error {
	for cName, name := range runtimeTypes {
		b.foreign[cName] = &typeDecl{name: name}
	}
	for _, dir := range b.lib.imports {
		other := built[dir]
		if other == nil {
			return fmt.Errorf("it needs package %s", dir)
		}
		for cName, d := range other.byCName {
			qualified := *d
			qualified.name = other.lib.pkg() + "." + d.name
			b.foreign[cName] = &qualified
		}
	}
	b.status = b.foreign[b.lib.status]
	return nil
}

func (b *builder) setRelease(tk *toolkit) error {
	macros := b.lib.versionMacros
	if macros == nil {
		b.release = fmt.Sprint("CUDA ", tk.version)
		return nil
	}
	values, err := evaluate(b.lib, tk, macros)
	b.release = fmt.Sprintf("%s %d.%d", b.lib.title, values[macros[0]], values[macros[1]])
	return err
}

func (b *builder) problem(format string, args ...any) {
	b.problems = append(b.problems, fmt.Errorf(format, args...))
}

// name settles the Go name of the C entity id, whose documented name is cName.
// Unless a patch or the record decides, it is the first free one of candidates.
func (b *builder) name(id, cName string, candidates ...string) string {
	if name, ok := b.patch("rename", b.lib.rename, cName); ok {
		candidates = []string{name}
	}
	if !token.IsIdentifier(candidates[0]) {
		b.problem("%s would be called %s, which is not a Go name; add a rename patch", cName, candidates[0])
	}
	name, err := b.names.assign(id, candidates)
	if err != nil {
		b.problems = append(b.problems, err)
	}
	return name
}
