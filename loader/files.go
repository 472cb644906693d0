package loader

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// memo returns m[key], working it out the first time.
func memo[K comparable, V any](m *map[K]V, key K, compute func() V) V {
	value, ok := (*m)[key]
	if !ok {
		value = compute()
		if *m == nil {
			*m = map[K]V{}
		}
		(*m)[key] = value
	}
	return value
}

// files remembers what one search has learnt about the file system.
type files struct {
	dirs     map[string]bool
	listings map[string][]string
	resolved map[string]string
}

func (f *files) isDir(path string) bool {
	return memo(&f.dirs, path, func() bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	})
}

func (f *files) list(dir string) []string {
	return memo(&f.listings, dir, func() []string {
		if !f.isDir(dir) {
			return nil
		}
		file, err := os.Open(dir)
		if err != nil {
			return nil
		}
		defer file.Close()
		names, _ := file.Readdirnames(0)
		return names
	})
}

// resolve follows the links in an absolute path. It must come before any
// filepath.Join, which would take "link/.." to the wrong tree. A path that does
// not exist comes back as it is.
func (f *files) resolve(path string) string {
	return memo(&f.resolved, path, func() string {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target
		}
		return path
	})
}

// expand returns the paths under dir that a slash-separated pattern stands for,
// newest first. Unlike filepath.Glob it takes dir literally, and does not check
// that the parts without wildcards exist.
func (f *files) expand(dir, pattern string) []string {
	if !strings.ContainsAny(pattern, "*[") {
		return []string{filepath.Join(dir, pattern)}
	}
	first, rest, _ := strings.Cut(pattern, "/")
	if !strings.ContainsAny(first, "*[") {
		return f.expand(filepath.Join(dir, first), rest)
	}
	var names, paths []string
	for _, name := range f.list(dir) {
		if ok, _ := filepath.Match(first, name); ok {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(versionInName(b).Compare(versionInName(a)), strings.Compare(b, a))
	})
	for _, name := range names {
		paths = append(paths, f.expand(filepath.Join(dir, name), rest)...)
	}
	return paths
}

// versionInName reads the version that ends a name such as "cuda-12.9" or "python3.13".
func versionInName(name string) Version {
	return ParseVersion(strings.TrimLeft(name[len(strings.TrimRight(name, "0123456789.")):], "."))
}

// readStart returns up to limit bytes from the start of a regular file.
func readStart(path string, limit int64) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data := make([]byte, min(info.Size(), limit))
	n, _ := io.ReadFull(file, data)
	return data[:n]
}

// readText returns up to limit bytes from the start of a text file, without the byte
// order mark that an editor may have added.
func readText(path string, limit int64) string {
	return strings.TrimPrefix(string(readStart(path, limit)), "\ufeff")
}
