package bindtest

import (
	"cmp"
	"errors"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// EachToolkit runs test once for each supported toolkit set, in a child process
// that loads its libraries.
func EachToolkit(t *testing.T, test func(t *testing.T, set string)) {
	for _, set := range []string{older, newest} {
		t.Run(set, func(t *testing.T) {
			if testenv.Isolate(t, "PURECUDA_TOOLKIT="+testenv.Toolkit(t, set)) {
				test(t, set)
			}
		})
	}
}

// Missing returns the bound symbols that the loaded library lacks.
func (p *Package) Missing(t *testing.T) []string {
	t.Helper()
	var missing []string
	for _, f := range p.Functions {
		if _, err := f.Proc.Addr(); err != nil {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			missing = append(missing, f.Proc.Symbol)
		}
	}
	return missing
}

// CheckAbsent calls every function of the package with no library installed.
// Each must return an error that says so. The name is as for [StandIn].
func (p *Package) CheckAbsent(t *testing.T, name string) {
	if !testenv.Isolate(t, "PURECUDA_LIB_"+name+"=none") {
		return
	}
	for _, f := range p.Functions {
		fn := reflect.ValueOf(f.Go)
		args := make([]reflect.Value, fn.Type().NumIn())
		for i := range args {
			args[i] = reflect.Zero(fn.Type().In(i))
		}
		results := fn.Call(args)
		err, _ := results[len(results)-1].Interface().(error)
		require.ErrorIs(t, err, loader.ErrNotFound, f.Proc.Symbol)
		require.NotErrorIs(t, err, errors.ErrUnsupported, f.Proc.Symbol)
		require.ErrorContains(t, err, f.Proc.Name+": ")
	}
}

// CheckInstalled looks up every symbol in the library of a machine with a GPU.
// Only those that match the pattern mayLack, if it is not empty, may be missing.
func (p *Package) CheckInstalled(t *testing.T, mayLack string) {
	if _, err := loader.Open(loader.CUDA); err != nil {
		testenv.NoGPU(t, err)
	}
	for _, symbol := range p.Missing(t) {
		assert.Regexp(t, cmp.Or(mayLack, "^$"), symbol)
	}
}
