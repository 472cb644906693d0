package main

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// The benchmark starts its own program as the Go worker, which here is the test.
func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestGoAndCPerformEveryOperation(t *testing.T) {
	if !testenv.InChild(t) {
		driver, preload := standin.Build(t, standin.Options{}), filepath.Join(t.TempDir(), "onegpu.so")
		testenv.CC(t, "-shared", "-fPIC", "-o", preload, "testdata/onegpu.c", "-ldl")
		testenv.Isolate(t, "PURECUDA_TOOLKIT="+testenv.Toolkit(t, "13.2"), "LD_PRELOAD="+preload,
			"PURECUDA_LIB_CUDA="+driver, "PURECUDA_LIB_NVML="+nvmlstandin.Build(t, &nvmlstandin.Options{}))
		return
	}
	kernelFormat = core.PTX
	team, err := startWorkers(t.Context(), "no-such-python")
	require.NoError(t, err)
	defer team.close()
	require.NoError(t, team.absent[sideC])
	assert.Contains(t, team.describe()[sidePython], "absent")

	for _, op := range plan() {
		if op.kind == startUp || op.size > 16<<20 {
			continue
		}
		if op.kind == "graph-build" {
			op.size = 20
		}
		op.n = min(op.n, 32)
		row := measure(op, 0, func(s side, r request) (sample, error) { return team.sample(t.Context(), s, r) })
		delete(row.Errors, sidePython)
		delete(row.Errors, sideProfiled) // which needs CUPTI
		assert.Empty(t, row.Errors, op.name)
		assert.Positive(t, row.Figures[sideGo].Nanos, op.name)
	}
	for _, s := range []side{sideGo, sideC} {
		_, err := team.sample(t.Context(), s, request{kind: "juggle"})
		assert.EqualError(t, err, "no such operation", s)
	}
}

func TestStartEverythingImportsEveryPublicPackage(t *testing.T) {
	list := func(args ...string) []string {
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, "go"), append([]string{"list", "-e", "-f"}, args...)...)
		cmd.Dir = testenv.Root(t)
		out, err := cmd.Output()
		require.NoError(t, err)
		return strings.Fields(string(out))
	}
	imported := list(`{{join .Imports " "}}`, "./tools/bench/starteverything")
	for _, path := range list(`{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...") {
		if !regexp.MustCompile(`/(internal|examples|tools|test)/|/coretest$`).MatchString(path) {
			assert.Contains(t, imported, path)
		}
	}
}

func TestSidesTakeTurnsAndTheFirstRoundIsDropped(t *testing.T) {
	var order []side
	op := operation{"op", request{n: 10}, []target{timesC(1.05), beatsPython, noAllocs}}
	row := measure(op, 0, func(s side, _ request) (sample, error) {
		order = append(order, s)
		switch {
		case s == sidePython:
			return sample{}, errors.New("no module")
		case len(order) <= 3:
			return sample{elapsed: time.Hour, allocs: 99}, nil
		case s == sideC:
			return sample{elapsed: 1000}, nil
		}
		return sample{elapsed: 1060}, nil
	})
	assert.Equal(t, []side{sideGo, sideC, sidePython, sideC, sideGo, sideGo, sideC}, order[:7])
	assert.Equal(t, figure{Nanos: 106, Low: 106, High: 106, Samples: minRounds}, row.Figures[sideGo])
	assert.Equal(t, []judgement{{"<= 1.05 x C", missed}, {"<= Python", notMeasured}, {"no allocation", met}}, row.Targets)
	assert.Equal(t, map[side]string{sidePython: "no module"}, row.Errors)
}

func TestTargets(t *testing.T) {
	keepsUp := target{Subject: sideGo, Baseline: sideC, Ratio: 1.1, Slack: 300}
	for _, c := range []struct {
		target  target
		c, most float64
	}{
		{target: keepsUp, c: 1000, most: 1300},
		{target: keepsUp, c: 10_000, most: 11_000},
		{target: timesC(0.25), c: 1000, most: 250},
		{target: target{Subject: sideGo, Slack: time.Millisecond}, most: 1e6},
	} {
		assert.Equal(t, met, c.target.judge(map[side]figure{sideGo: {Nanos: c.most}, sideC: {Nanos: c.c}}), c.target)
		assert.Equal(t, missed, c.target.judge(map[side]figure{sideGo: {Nanos: c.most + 1}, sideC: {Nanos: c.c}}), c.target)
	}
	assert.Equal(t, missed, noAllocs.judge(map[side]figure{sideGo: {Allocs: 0.01}}))
}

const sampleJSON = `{"format": 1, "machine": "<A & B>\u0007", "operations": [{"name": "launch",
	"figures": {"Go": {"ns": 3000}, "C": {"ns": 2000}, "Python": {"ns": 50000}},
	"targets": [{"target": "<= 1.05 x C", "verdict": "missed"}]}]}`

func TestReportFromJSON(t *testing.T) {
	r, err := parseReport([]byte("\ufeff" + strings.ReplaceAll(sampleJSON, "\n", "\r\n")))
	require.NoError(t, err)
	assert.Regexp(t, `launch +3000 ns +2000 ns +50.0 us +1.500 +0.060 +0 +\[MISSED\] <= 1.05 x C\n`, r.table())
	assert.Contains(t, r.table(), "targets: 0 met, 1 missed, 0 not measured\n")
	assert.Contains(t, r.chart(), "&lt;A &amp; B&gt;<")
	assert.Contains(t, r.chart(), `width="180.0" height="10" fill="#0077bb"`)

	data, err := json.Marshal(r)
	require.NoError(t, err)
	again, err := parseReport(data)
	require.NoError(t, err)
	assert.Equal(t, r, again)

	_, err = parseReport([]byte(`{"format": 2}`))
	assert.ErrorContains(t, err, "format 2")
}

func FuzzChartIsWellFormed(f *testing.F) {
	f.Add([]byte(sampleJSON))
	f.Add([]byte(`{"format": 1, "operations": [{"figures": {"Go": {"ns": 1}, "C": {}}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := parseReport(data); err == nil {
			assert.NoError(t, xml.Unmarshal([]byte(r.chart()), new(struct{})))
		}
	})
}
