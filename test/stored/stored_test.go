package stored

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func read(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

func storedCode(t *testing.T) *core.ObjectCode {
	code := new(core.ObjectCode)
	require.NoError(t, code.UnmarshalBinary(read(t, "scale.code")))
	return code
}

func TestObjectCode(t *testing.T) {
	code := storedCode(t)
	assert.Equal(t, `ptx "scale.cu" for sm_75`, code.String())
	assert.Equal(t, map[string]string{"scale<float>": "_Z5scaleIfEvPT_S0_5Range"}, code.Symbols())
	again, err := code.MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, read(t, "scale.code"), again)
}

func TestDiskCache(t *testing.T) {
	if !testenv.Isolate(t, "PURECUDA_TOOLKIT="+testenv.Toolkit(t, "12.9")) {
		return
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/cache")))
	cache, err := jit.NewDiskCache(dir, 0)
	require.NoError(t, err)
	var report jit.Report
	code, err := jit.Compile(t.Context(), string(read(t, "scale.cu")), &jit.Options{
		Name: "scale.cu", Arch: "compute_75", NameExpressions: []string{"scale<float>"}, NoToolkitHeaders: true, Cache: cache,
		Report: func(r jit.Report) { report = r },
	})
	require.NoError(t, err)
	assert.True(t, report.Cached)
	assert.Equal(t, storedCode(t).Bytes(), code.Bytes())
}

func TestDescriptors(t *testing.T) {
	type facts struct {
		kind   memory.DescriptorKind
		device core.UUID
		pool   memory.PoolID
		size   int
		chunks int
	}
	file := coretest.Keep(os.Open(os.DevNull))(t)
	for name, c := range map[string]struct {
		files []*os.File
		want  facts
	}{
		"pool":   {nil, facts{kind: memory.PoolDescriptor, pool: memory.PoolID{1}}},
		"buffer": {nil, facts{kind: memory.BufferDescriptor, device: core.UUID{0xd1}, pool: memory.PoolID{0xb1}, size: 256}},
		"event":  {nil, facts{kind: memory.EventDescriptor, device: core.UUID{2}}},
		"file":   {[]*os.File{file, file}, facts{kind: memory.VirtualDescriptor, size: 9, chunks: 2}},
		"fabric": {nil, facts{kind: memory.VirtualDescriptor, size: 4, chunks: 1}},
	} {
		data := read(t, name+".descriptor")
		d := coretest.Keep(memory.NewDescriptor(data, c.files...))(t)
		device, _ := d.Device()
		pool, _ := d.Pool()
		chunks, _ := d.Chunks()
		assert.Equal(t, c.want, facts{d.Kind(), device, pool, d.Size(), len(chunks)}, name)
		again, err := d.MarshalBinary()
		require.NoError(t, err)
		assert.Equal(t, data, again, "the earlier release must understand this one's %s", name)
	}
}

// launchGenerated doubles 1, 2 and 3 within the range from 3 to 5.
func launchGenerated(t *testing.T) []float32 {
	stream := coretest.Stream(t)
	kernels, y := coretest.Keep(LoadScaleKernels(stream.Device()))(t), coretest.Keep(core.Upload(stream, []float32{1, 2, 3}))(t)
	require.NoError(t, kernels.ScaleFloat(stream, core.Grid1D(3, 3), y, 2, Range{Low: 3, High: 5}))
	return coretest.Download(t, stream, y)
}

func TestGeneratedCodeLaunches(t *testing.T) {
	if d := standin.Start(t, standin.Options{}); d != nil {
		launchGenerated(t)
		require.Len(t, d.Launches(), 1)
		assert.Equal(t, []standin.Bytes{{0, 0, 0, 0x40}, {0, 0, 0x40, 0x40, 0, 0, 0xa0, 0x40}}, d.Launches()[0].Args[1:])
	}
}

func TestGPUGeneratedCode(t *testing.T) {
	assert.Equal(t, []float32{3, 4, 5}, launchGenerated(t))
}
