package hostfn

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/life"
)

// fire calls the trampoline through C, as the driver does.
func fire(t *testing.T, data uintptr) {
	t.Helper()
	_, err := ffi.Call(Entry(), data)
	require.NoError(t, err)
}

func TestOnceRunsOnceAsACallback(t *testing.T) {
	var inCallback []bool
	data := Once(func() { inCallback = append(inCallback, cthread.InCallback()) }, nil)
	assert.Equal(t, 1, Pending())
	fire(t, data)
	fire(t, data)
	assert.Equal(t, []bool{true}, inCallback)
	assert.Zero(t, Pending())
	assert.False(t, cthread.InCallback())
}

func TestCancelledFunctionNeverRuns(t *testing.T) {
	data := Once(func() { t.Error("it ran") }, nil)
	Cancel(data)
	fire(t, data)
	assert.Zero(t, Pending())
}

func TestRepeatingLivesUntilItsLastHold(t *testing.T) {
	calls := 0
	h := Repeating(func() { calls++ })
	data := uintptr(h.Value)
	require.NoError(t, h.Acquire("callback"))
	for range 2 {
		fire(t, data)
		f, ok := table.Get(data)
		require.True(t, ok)
		f.Closure()()
		h.Ref.Release()
	}
	fire(t, data)
	assert.Equal(t, 4, calls)
	assert.Zero(t, Pending())
}

func TestFirstPanicIsKeptUntilTaken(t *testing.T) {
	var panics Panics
	fire(t, Once(func() { panic("first") }, &panics))
	fire(t, Once(func() { panic("second") }, &panics))
	p := panics.Take()
	require.NotNil(t, p)
	assert.Equal(t, "first", p.Value)
	assert.Contains(t, string(p.Stack), t.Name())
	assert.Nil(t, panics.Take())
}

func TestPanicIsAWarningUntilItHasSomewhereToGo(t *testing.T) {
	var warnings []error
	life.SetWarningHandler(func(err error) { warnings = append(warnings, err) })
	defer life.SetWarningHandler(nil)
	h := Repeating(func() { panic("again") })
	defer h.Ref.Release()
	fire(t, uintptr(h.Value))

	var panics Panics
	f, _ := table.Get(uintptr(h.Value))
	f.ReportTo(&panics)
	fire(t, uintptr(h.Value))
	assert.NotNil(t, panics.Take())
	require.Len(t, warnings, 1)
	assert.ErrorContains(t, warnings[0], "panicked: again")
}
