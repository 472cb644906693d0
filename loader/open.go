package loader

import (
	"errors"
	"fmt"
	"strings"
)

// A Library is an open dynamic library. It stays open until the process ends.
type Library struct {
	handle   uintptr
	location Location
}

// Open finds a dynamic library as [Find] does and loads it, after the libraries
// that it needs. The first success blocks while the system loads them, and every
// later call returns the same Library at once. A failure is not remembered.
//
// The error is an [*Error]. It matches [ErrNotFound] only if the library itself
// is absent; one that is there but lacks a dependency gives [ErrBroken].
func Open(name Name) (*Library, error) { return process.open(name) }

// Location says where the library was loaded from.
func (l *Library) Location() Location {
	if l == nil {
		return Location{}
	}
	return l.location
}

// Handle returns the system's handle, as from dlopen or LoadLibrary. Do not close it.
func (l *Library) Handle() uintptr {
	if l == nil {
		return 0
	}
	return l.handle
}

// Symbol returns the address of the exported symbol with exactly that name, for
// use with a package such as purego. C headers often map a name to a later
// revision, such as cublasCreate to cublasCreate_v2; ask for the revision whose
// signature you call. If there is no such symbol, the error matches
// [errors.ErrUnsupported] and the library remains usable.
func (l *Library) Symbol(name string) (uintptr, error) {
	if l.Handle() == 0 {
		return 0, errors.New("loader: Symbol needs a Library from Open")
	}
	if strings.ContainsRune(name, 0) {
		return 0, fmt.Errorf("loader: the symbol name %q contains a NUL", name)
	}
	address, ok := lookupSymbol(l.handle, name)
	if !ok {
		return 0, fmt.Errorf("loader: %s has no symbol %q: %w", l.location.Path, name, errors.ErrUnsupported)
	}
	return address, nil
}

// library returns the part if it is open, or nil.
func (f *finder) library(e *entry) *Library {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.opened[e]
}

func (f *finder) open(name Name) (*Library, error) {
	e := lookup(KindLibrary, name)
	if e == nil {
		return nil, unknownName(KindLibrary, name)
	}
	if lib := f.library(e); lib != nil {
		return lib, nil
	}
	f.loading.Lock()
	defer f.loading.Unlock()
	if lib := f.library(e); lib != nil {
		return lib, nil
	}
	s := f.newSearch()
	found := s.find(e, false)
	if found.err != nil {
		return nil, found.err
	}
	lib, err := f.load(s, e, found.chosen)
	if err != nil {
		return nil, err
	}
	return lib, nil
}

// load loads c after its dependencies. The first copy of a library to be loaded
// is the one that Open returns from then on.
func (f *finder) load(s *search, e *entry, c candidate) (*Library, *Error) {
	if lib := f.library(e); lib != nil && s.resolve(lib.location.Path) == s.resolve(c.Path) {
		return lib, nil
	}
	if err := f.loadDependencies(s, e, c); err != nil {
		return nil, err
	}
	handle, err := loadLibrary(c.Path, e)
	if err != nil {
		return nil, e.fail(ErrBroken, "Install what it lacks, or reinstall it.", "%s cannot be used: loading %s: %v", e, c.Path, err)
	}
	lib := &Library{handle: handle, location: s.locate(e, c)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.origin == fromCompiler && s.compiler.entry != nil {
		f.compiler = s.compiler
	}
	memo(&f.locations, e, func() Location { return lib.location })
	return memo(&f.opened, e, func() *Library { return lib }), nil
}

func (f *finder) loadDependencies(s *search, e *entry, c candidate) *Error {
	needs := strings.Fields(e.needs)
	if e.name == NVRTC {
		// Without them NVRTC still loads, and its compile log says what is missing.
		needs = []string{string(NVRTCBuiltins) + "?"}
	}
	for _, need := range needs {
		name, optional := strings.CutSuffix(need, "?")
		dependency := lookup(KindLibrary, Name(name))
		chosen, err := s.dependency(dependency, c)
		if err == nil {
			_, err = f.load(s, dependency, chosen)
		}
		switch {
		case err == nil || optional && errors.Is(err, ErrNotFound):
		case errors.Is(err, ErrOverride):
			return err
		case c.Step != StepLoaded:
			broken := e.fail(ErrBroken, err.Remedy, "%s needs %s: %s", c.Path, name, err.Problem)
			broken.Candidates = err.Candidates
			return broken
		}
	}
	return nil
}

// dependency picks the copy of e to load for a dependent library. The copy that
// was installed with it is known to fit, so only an override comes before that,
// or a compiler library that is at least as new and would be loaded anyway.
func (s *search) dependency(e *entry, dependent candidate) (candidate, *Error) {
	found := s.find(e, false)
	if found.err != nil && !errors.Is(found.err, ErrNotFound) || s.libraryOverride(e).path != "" {
		return found.chosen, found.err
	}
	if e.name == NVRTCBuiltins {
		if builtins, ok := s.builtinsOf(dependent); ok {
			builtins.Step, builtins.Source = dependent.Step, dependent.Source
			return builtins, nil
		}
		return candidate{}, s.notFoundError(e, nil)
	}
	if dependent.home.wheel != 0 && dependent.major == 0 { // either layout may be the one it was installed with
		return found.chosen, found.err
	}
	for _, beside := range s.look(e, place{step: StepSibling, source: dependent.Path, shape: tree, home: dependent.home}) {
		if !beside.usable() || !sameMajor(beside, dependent) {
			continue
		}
		if found.err == nil && (s.resolve(found.chosen.Path) == s.resolve(beside.Path) ||
			e.origin == fromCompiler && sameMajor(found.chosen, beside) && found.chosen.Version.Compare(beside.Version) >= 0) {
			break
		}
		return beside, nil
	}
	return found.chosen, found.err
}
