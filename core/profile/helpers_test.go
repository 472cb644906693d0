package profile_test

import (
	"bytes"
	"encoding/json"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/profile"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// record returns the profile of fn.
func record(t *testing.T, options *profile.Options, fn func()) *profile.Profile {
	t.Helper()
	recording, err := profile.Start(options)
	require.NoError(t, err)
	defer recording.Stop() //nolint:errcheck // in case fn fails the test
	fn()
	p, err := recording.Stop()
	require.NoError(t, err)
	return p
}

// under adds up the samples with the given name and with one of this package's
// functions on their stack.
func under(p *profile.Profile, function, name string) (total profile.Sample) {
	for _, s := range p.Samples {
		if s.Name == name && slices.ContainsFunc(s.Stack, func(f profile.Frame) bool { return strings.HasSuffix(f.Function, "profile_test."+function) }) {
			total.Count, total.Time, total.Bytes = total.Count+s.Count, total.Time+s.Time, total.Bytes+s.Bytes
		}
	}
	return total
}

func output(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var b bytes.Buffer
	require.NoError(t, write(&b))
	return b.String()
}

func parsePprof(t *testing.T, data string) *pprof.Profile {
	t.Helper()
	p, err := pprof.ParseData([]byte(data))
	require.NoError(t, err)
	return p
}

type traceEvent struct {
	Ph, Name, Cat string
	Pid, Tid      int
	Ts, Dur       float64
	Args          struct {
		Name, Buffer, Caller string
		WaitedFor            string `json:"waited for"`
		Bytes                int
		Grid                 []int
	}
}

// traceOf returns the events of a timeline, by their phase and category.
func traceOf(t *testing.T, p *profile.Profile) map[string][]traceEvent {
	t.Helper()
	var file struct{ TraceEvents []traceEvent }
	require.NoError(t, json.Unmarshal([]byte(output(t, p.WriteTrace)), &file))
	events := map[string][]traceEvent{}
	for _, e := range file.TraceEvents {
		require.GreaterOrEqual(t, min(e.Ts, e.Dur), 0.0)
		events[e.Ph+" "+e.Cat] = append(events[e.Ph+" "+e.Cat], e)
	}
	return events
}

// buildLibrary compiles a file of testdata against the headers of a toolkit set.
func buildLibrary(t *testing.T, source, set, name string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testenv.Unsupported(t, "%s is written for Linux", source)
	}
	includes, _ := filepath.Glob(filepath.Join(testenv.Toolkit(t, set), "targets", "*", "include"))
	require.Len(t, includes, 1)
	library := filepath.Join(t.TempDir(), name)
	testenv.CC(t, append(testenv.Includes(t), "-I"+includes[0], "-shared", "-fPIC", "-Wall", "-Werror", "-Wl,-soname,"+name,
		"-o", library, filepath.Join("testdata", source))...)
	return library
}
