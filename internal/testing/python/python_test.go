package python_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/python"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func start(t *testing.T) *python.Interpreter {
	t.Helper()
	py, err := python.Start()
	if errors.Is(err, python.ErrNotFound) {
		testenv.Unsupported(t, "%v", err)
	}
	require.NoError(t, err)
	return py
}

func TestRun(t *testing.T) {
	py := start(t)
	require.NoError(t, py.Exec("import math\ntotal = 0"))
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() { assert.NoError(t, py.Exec("total += math.isqrt(%d)", i*i)) })
	}
	group.Wait()
	var total int
	require.NoError(t, py.Eval(&total, "total"))
	assert.Equal(t, 190, total)

	const awkward = "é'\"\\\n%s"
	var back string
	require.NoError(t, py.Eval(&back, "%s", python.Literal(awkward)))
	assert.Equal(t, awkward, back)
	assert.ErrorContains(t, py.Exec("1/0"), "ZeroDivisionError")
	assert.ErrorContains(t, py.Exec("("), "SyntaxError")
}

var token [8]uintptr

func TestCapsuleIsDroppedOnlyIfNotTaken(t *testing.T) {
	py := start(t)
	var drops atomic.Int32
	require.NoError(t, py.Offer("offer", 1, 0, func(stream uintptr, _ bool) (unsafe.Pointer, func(), error) {
		if stream == 5 {
			return nil, nil, errors.New("not that stream")
		}
		return unsafe.Pointer(&token), func() { drops.Add(1) }, nil
	}))
	for _, want := range []bool{false, true} {
		pointer, versioned, err := py.Take("offer", 0, want)
		require.NoError(t, err)
		assert.Equal(t, unsafe.Pointer(&token), pointer)
		assert.Equal(t, want, versioned)
	}
	assert.Zero(t, drops.Load())
	require.NoError(t, py.Exec("offer.__dlpack__()"))
	assert.EqualValues(t, 1, drops.Load())
	_, _, err := py.Take("offer", 5, true)
	assert.ErrorContains(t, err, "BufferError('not that stream')")
}

func TestVirtualEnvironmentWithAnAccent(t *testing.T) {
	if testenv.InChild(t) {
		var prefix string
		require.NoError(t, start(t).Eval(&prefix, "sys.prefix"))
		assert.Equal(t, "vé nv", filepath.Base(prefix))
		return
	}
	start(t)
	folder := filepath.Join(t.TempDir(), "vé nv")
	out, err := exec.CommandContext(t.Context(), "python3", "-m", "venv", "--without-pip", folder).CombinedOutput()
	require.NoError(t, err, "%s", out)
	testenv.Isolate(t, "LC_ALL=C", "PATH="+filepath.Join(folder, "bin"))
}

func TestAbsent(t *testing.T) {
	if testenv.Isolate(t, "PATH=") {
		_, err := python.Start()
		assert.ErrorIs(t, err, python.ErrNotFound)
	}
}
