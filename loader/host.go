package loader

import (
	"os"
	"path/filepath"
	"runtime"
)

// A host is all that a search knows about the machine, apart from its files.
type host struct {
	os, arch string
	top      string // Linux: what absolute paths such as /usr are relative to
	getenv   func(string) string

	loaded      func(names []fileName) []string // files of these libraries that the process has loaded
	windowsDirs func() []string                 // what LoadLibrary tries before PATH
	nsightRoot  func(product string) string     // Windows: where the registry says it is
}

func thisHost() *host {
	return &host{
		os: runtime.GOOS, arch: runtime.GOARCH, top: "/", getenv: os.Getenv,
		loaded: loadedFiles, windowsDirs: windowsDirs, nsightRoot: nsightRoot,
	}
}

func (h *host) target() string { return h.os + "/" + h.arch }

// path locates one of Linux's fixed paths.
func (h *host) path(absolute string) string { return filepath.Join(h.top, absolute) }

// targets returns the names that NVIDIA gives to directories for this machine, as
// in targets/sbsa-linux and bin/x64. They replace $target in the catalogue.
func (h *host) targets() []string {
	switch {
	case h.os == "windows" && h.arch == "arm64":
		return []string{"arm64"}
	case h.os == "windows":
		return []string{"x64", "x86_64"} // toolkits, and wheels
	case h.arch == "arm64":
		return []string{"sbsa-linux", "aarch64-linux"}
	}
	return []string{"x86_64-linux"}
}

// triplet names Debian's directory under /usr/lib.
func (h *host) triplet() string {
	if h.arch == "arm64" {
		return "aarch64-linux-gnu"
	}
	return "x86_64-linux-gnu"
}
