//go:build unix

package main

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/ebitengine/purego"

	"github.com/purecuda/purecuda/loader"
)

// sampleInC times n launches by the C worker, loaded into this process.
func (f *fixture) sampleInC(n int) (s sample, err error) {
	libcuda, err := loader.Find(loader.KindLibrary, loader.CUDA)
	if err != nil {
		return s, err
	}
	library, err := purego.Dlopen(filepath.Join(f.dir, cLibraryFile), purego.RTLD_NOW)
	if err != nil {
		return s, err
	}
	var sampleLaunches func(cubin, libcuda string, n int, elapsed *time.Duration) (problem string)
	purego.RegisterLibFunc(&sampleLaunches, library, "sample_launches")
	if problem := sampleLaunches(filepath.Join(f.dir, cubinFile), libcuda.Path, n, &s.elapsed); problem != "" {
		return s, errors.New(problem)
	}
	return s, nil
}
