package jit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
)

// CompilesUnderWay counts the calls that are inside NVRTC.
func CompilesUnderWay() int { return running.Len() }

var logs = map[string]string{
	"a.cu(3): error: no\n  int x = y;\n          ^\n\n1 error detected in the compilation of \"a.cu\".\n": "[a.cu:3:9: error: no]",
	"C:\\a b\\k (1).cu(12): warning #177-D: x: y\r\n\r\nRemark: suppress it\r\n":                          `[C:\a b\k (1).cu:12: warning: x: y]`,
	"a.h(1): catastrophic error: cannot open source file \"b\"":                                           `[a.h:1: error: cannot open source file "b"]`,
	"a.cu(1): error: e\n  a.cu(2): error: in a source line\na.cu(5): note #3328-D: n":                     "[a.cu:1: error: e a.cu:5: note: n]",
	"nvrtc: error: invalid value":                                                        "[error: invalid value]",
	"ptxas a.ptx, line 23; error   : bad\nptxas fatal   : aborted":                       "[a.ptx:23: error: bad error: aborted]",
	"ptxas info    : Function properties for k\nptxas         .     0 bytes stack frame": "[note: Function properties for k]",
	"error   : Undefined reference to 'f' in 'a'\nERROR 9: finish":                       "[error: Undefined reference to 'f' in 'a']",
	"a.ll (6, 7): parse expected opcode":                                                 "[a.ll:6:8: error: expected opcode]",
	"b.ltoir: link error: error: twice":                                                  "[b.ltoir: error: twice]",
	"\"a.cu\": creating precompiled header file \"a.pch\"":                               "[]",
}

func TestParseLog(t *testing.T) {
	for log, want := range logs {
		assert.Equal(t, want, fmt.Sprint(parseLog(log)))
	}
}

func FuzzParseLog(f *testing.F) {
	for log := range logs {
		f.Add(log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		for _, d := range parseLog(log) {
			assert.Contains(t, []Severity{SeverityError, SeverityWarning, SeverityNote}, d.Severity)
			assert.GreaterOrEqual(t, min(d.Line, d.Column), 0)
			assert.Contains(t, log, d.File)
			assert.Contains(t, log, d.Message)
			assert.NotContains(t, d.String(), "\n")
		}
	})
}

func FuzzDecodeEntry(f *testing.F) {
	code, err := core.NewObjectCode([]byte(".version 7.0\n.target sm_75\n"))
	require.NoError(f, err)
	entry, err := encodeEntry(Key{1}, outcome{code: code, log: "log"})
	require.NoError(f, err)
	body, ok := unseal(entryMagic+"\x02", Key{1}, entry)
	require.True(f, ok)
	f.Add(body)
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, version := decodeEntry(Key{2}, seal(entryMagic+"\x02", Key{1}, body))
		assert.Zero(t, version, "under another key")
		if out, version := decodeEntry(Key{1}, seal(entryMagic+"\x02", Key{1}, body)); version != 0 {
			assert.NotEmpty(t, out.code.Bytes())
			assert.Contains(t, string(body), out.log)
		}
	})
}

// EntryOfVersion1 returns an entry in the first format, which had no types, flags or dependencies.
func EntryOfVersion1(t *testing.T, key Key, log string, code *core.ObjectCode) []byte {
	stored, err := code.WithParamTypes(nil).MarshalBinary()
	require.NoError(t, err)
	return seal("purecuda entry\x00\x01", key, append(append([]byte{byte(len(log))}, log...), stored...))
}

func TestALostLogIsReported(t *testing.T) {
	j := &job{action: "link a", run: func(context.Context) (out outcome) {
		out.log = fetchLog(&out, 0, func(int, *uint64) error { return errors.New("no log") }, nil)
		out.reject(errors.New("refused"))
		return out
	}}
	_, err := j.do(t.Context())
	assert.EqualError(t, err, "jit: link a:\n\terror: refused\n\twarning: the log could not be fetched: no log")
}

func TestArchWithin(t *testing.T) {
	known := []int32{75, 90, 80}
	for device, want := range map[string]string{"sm_90": "sm_90", "sm_86": "sm_86", "sm_52": "sm_52", "sm_120": "compute_90"} {
		assert.Equal(t, want, archWithin(device, known))
		assert.Equal(t, device, archWithin(device, nil))
	}
}

func TestEvictionSparesWhatChangedMeanwhile(t *testing.T) {
	cache, err := NewDiskCache(t.TempDir(), DefaultCacheSize)
	require.NoError(t, err)
	require.NoError(t, cache.Put(t.Context(), Key{}, nil))
	listed, _, err := cache.list()
	require.NoError(t, err)
	path := filepath.Join(cache.Dir(), listed[0].Name())
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Minute)))
	require.NoError(t, cache.removeUnchanged(listed[0]))
	assert.FileExists(t, path)
}

func TestErrorsThatWereNeverMade(t *testing.T) {
	for _, err := range []*Error{nil, {}} {
		assert.NoError(t, err.Unwrap())
		assert.Equal(t, err.Error(), fmt.Sprintf("%+v", err))
	}
}
