// Gensyms writes the packages cuda, nvrtc, nvjitlink, nvvm, nvml and those under
// cudax from the CUDA headers. Run it through scripts/generate.sh.
//
// Usage:
//
//	gensyms -root checkout toolkit [older-toolkit...]
//
// A toolkit is a list of roots, written like PATH, that hold the headers of one
// release. The first toolkit supplies every type, constant and function. Older ones add
// the functions that it has replaced or dropped. The output depends only on the
// headers and on the files under tools/gensyms/data, never on the host.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const modulePath = "github.com/purecuda/purecuda"

// dataDir holds the name records, version tables and lists of omissions.
const dataDir = "tools/gensyms/data"

func main() {
	root := flag.String("root", ".", "top `folder` of the checkout")
	flag.Parse()
	if err := run(*root, flag.Args(), libraries()); err != nil {
		fmt.Fprintln(os.Stderr, "gensyms:", err)
		os.Exit(1)
	}
}

// run writes nothing unless every library can be generated.
func run(root string, toolkitRoots []string, libs []*library) error {
	if len(toolkitRoots) == 0 {
		return errors.New("usage: gensyms -root checkout toolkit [older-toolkit...]")
	}
	toolkits, err := openToolkits(toolkitRoots)
	if err != nil {
		return err
	}
	files := make(map[string][]byte)
	built := map[string]*api{}
	var problems []error
	for _, lib := range libs {
		out, err := generate(root, lib, toolkits, built)
		if err != nil {
			problems = append(problems, fmt.Errorf("package %s:\n%w", lib.dir, err))
		}
		maps.Copy(files, out)
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	for _, lib := range libs {
		if err := removeStale(root, lib.dir, files); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := writeFile(filepath.Join(root, name), files[name]); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the files of one library, by path within the checkout. It
// adds the library to built, for those that import it.
func generate(root string, lib *library, toolkits []*toolkit, built map[string]*api) (map[string][]byte, error) {
	data := dataDir + "/" + lib.pkg()
	names, err := readRecord(filepath.Join(root, data+".names"))
	if err != nil {
		return nil, err
	}
	since, err := readSince(filepath.Join(root, data+".since"), lib, toolkits)
	if err != nil {
		return nil, err
	}
	api, err := build(lib, toolkits, names, since, built)
	if err != nil {
		return nil, err
	}
	built[lib.dir] = api
	files, err := emit(api)
	if err != nil {
		return nil, err
	}
	files[data+".names"] = names.encode()
	files[data+".omitted"] = encodeOmissions(api.omitted)
	return files, nil
}

func removeStale(root, pkg string, keep map[string][]byte) error {
	entries, err := os.ReadDir(filepath.Join(root, pkg))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		name := pkg + "/" + entry.Name()
		if _, ok := keep[name]; !ok && isGenerated(name) {
			if err := os.Remove(filepath.Join(root, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && slices.Equal(old, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}
