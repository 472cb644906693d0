package profile_test

import (
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/profile"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestAToolSeesRanges(t *testing.T) {
	if testenv.InChild(t) {
		first, second := profile.Begin("first"), profile.Begin("sec\x00ond")
		var elsewhere sync.WaitGroup
		elsewhere.Go(first.End)
		elsewhere.Wait()
		second.End()
		return
	}
	out, err := testenv.Command(t, "NVTX_INJECTION64_PATH="+buildLibrary(t, "tool.c", "nvtx", "my tool.so")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), `tool: start 10000000001 first
tool: start 10000000002 sec\x00ond
tool: end 10000000001
tool: end 10000000002
`)
}

func TestAMissingToolIsAWarning(t *testing.T) {
	if !testenv.Isolate(t, "NVTX_INJECTION64_PATH="+filepath.Join(t.TempDir(), "absent.so")) {
		return
	}
	var warnings []error
	core.SetWarningHandler(func(err error) { warnings = append(warnings, err) })
	for range 2 {
		profile.Begin("unseen").End()
	}
	require.Len(t, warnings, 1)
	assert.ErrorContains(t, warnings[0], "absent.so")
}

func TestUnwatchedRangesAllocateNothing(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, func() { profile.Begin("request").End() }))
}

func BenchmarkUnwatchedRange(b *testing.B) {
	for b.Loop() {
		profile.Begin("request").End()
	}
}

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[profile.Recording](t, nil, apitest.Options{})
	profile.Range{}.End()
	var none *profile.Profile
	for _, err := range []error{none.WritePprof(t.Output()), none.WriteTrace(t.Output()), none.WriteSummary(t.Output())} {
		assert.Error(t, err)
	}
	empty := new(profile.Profile)
	assert.Empty(t, parsePprof(t, output(t, empty.WritePprof)).Sample)
	assert.Len(t, traceOf(t, empty)["X range"], 1)
}
