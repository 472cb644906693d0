package loader

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/loader/internal/dylib"
)

// A judgement is what reading a file showed.
type judgement struct {
	objection string // empty if the file is usable
	damaged   bool   // it is meant to be the part, but is broken
	info      dylib.Info
}

type judgementKey struct {
	entry *entry
	path  string
}

// judge decides whether a file is the part that e describes. It comes before
// loading because a loaded library stays: a stub would answer for the real one.
func (s *search) judge(e *entry, path string) judgement {
	return memo(&s.judgements, judgementKey{e, s.resolve(path)}, func() judgement {
		stat, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if target, err := os.Readlink(path); err == nil {
				return judgement{objection: "a link to " + target + ", which does not exist"}
			}
			return judgement{objection: "no such file"}
		case err != nil:
			return damaged(err)
		case stat.IsDir():
			return judgement{objection: "a directory, not a file"}
		case !stat.Mode().IsRegular():
			return judgement{objection: "not a regular file"}
		}
		file, err := os.Open(path)
		if err != nil {
			return damaged(err)
		}
		defer file.Close()

		switch e.kind {
		case KindLibrary:
			info, err := dylib.Inspect(file, stat.Size(), e.exports != "")
			if err != nil {
				return damaged(err)
			}
			info.Stub = info.Stub || filepath.Base(filepath.Dir(s.resolve(path))) == "stubs"
			return judgement{objection: s.libraryObjection(e, info), info: info}
		case KindBinary:
			if s.host.os != "windows" && stat.Mode()&0o111 == 0 {
				return damaged(errors.New("not executable"))
			}
			// Several of the programs are scripts, and Windows runs those of other machines.
			if info, err := dylib.Inspect(file, stat.Size(), false); err == nil && s.host.os != "windows" {
				return judgement{objection: s.targetObjection(info)}
			}
		case KindStatic:
			return requireMagic(file, "not a static library", "!<arch>\n")
		case KindBitcode:
			return requireMagic(file, "not LLVM bitcode", "BC\xc0\xde", "\xde\xc0\x17\x0b")
		}
		return judgement{}
	})
}

func damaged(err error) judgement {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return judgement{objection: err.Error(), damaged: true}
}

func requireMagic(file *os.File, objection string, magics ...string) judgement {
	var start [8]byte
	n, _ := file.Read(start[:])
	if slices.ContainsFunc(magics, func(magic string) bool { return bytes.HasPrefix(start[:n], []byte(magic)) }) {
		return judgement{}
	}
	return judgement{objection: objection, damaged: true}
}

func (s *search) targetObjection(info dylib.Info) string {
	if info.Target != s.host.target() {
		return "built for " + info.Target + ", not " + s.host.target()
	}
	return ""
}

func (s *search) libraryObjection(e *entry, info dylib.Info) string {
	prefixes := strings.Fields(e.exports)
	genuine := func(symbol string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(symbol, prefix) })
	}
	switch objection := s.targetObjection(info); {
	case objection != "":
		return objection
	case !info.Shared:
		return dylib.ErrFormat.Error()
	case info.Stub:
		return "a stub, which is only for linking against"
	case info.Exports != nil && !slices.ContainsFunc(info.Exports, genuine):
		return "another library: it exports no " + prefixes[0] + " function"
	case info.Exports == nil && info.SOName != "" && stem(info.SOName) != stem(e.linux):
		return "another library: it calls itself " + info.SOName
	}
	return ""
}

// stem returns "libcublas" for "libcublas.so.13".
func stem(name string) string {
	stem, _, _ := strings.Cut(name, ".so")
	return stem
}
