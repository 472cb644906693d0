package jit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// sourceLifetime is how long the copy of a source outlasts its last compile.
const sourceLifetime = 7 * 24 * time.Hour

// prepareForDebugger notes that the output will hold absolute paths. With
// copies, it writes out the files that are not on disk, for those paths to name.
func (u *unit) prepareForDebugger(copies bool) (err error) {
	if u.directory, err = os.Getwd(); err != nil || !copies {
		return err
	}
	for _, f := range u.reached {
		if !f.onDisk && !isSavedAs(f.name, f.text) {
			if f.copy, err = copySource(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func isSavedAs(name, text string) bool {
	// Cleaning shortens a file by at most a byte order mark and one byte a line.
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > int64(2*len(text)+len(byteOrderMark)) {
		return false
	}
	data, _ := os.ReadFile(name)
	saved, err := cleanText(string(data))
	return err == nil && saved == text
}

// copySource keeps the text of f under a name that its content decides, and
// returns that name as a string literal would hold it.
func copySource(f *file) (string, error) {
	root, err := DefaultCacheDir()
	if err != nil {
		return "", err
	}
	k := newKeyWriter()
	k.add(f.name, f.text)
	dir := filepath.Join(root, "sources")
	name := filepath.Join(dir, k.sum().String()[:32]+"-"+filepath.Base(f.name))
	literal := filepath.ToSlash(name)
	if strings.ContainsAny(literal, "\"\\\r\n") {
		return "", fmt.Errorf("debug information cannot hold the path %q", name)
	}
	now := time.Now()
	if _, err := os.Stat(name); err == nil {
		_ = os.Chtimes(name, now, now) // on a read-only disk it is never removed either
		return literal, nil
	}
	if err := writeAtomically(name, []byte(f.text), private); err != nil {
		return "", err
	}
	stale, _ := listFiles(dir) // tidying is no reason to fail
	for _, info := range stale {
		if now.Sub(info.ModTime()) > sourceLifetime {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
	return literal, nil
}

// restoreNames makes a log speak of the files by the user's names for them.
func (u *unit) restoreNames(log string) string {
	for _, f := range u.reached {
		if f.copy != "" {
			log = strings.ReplaceAll(log, f.copy, f.name)
		}
	}
	return log
}
