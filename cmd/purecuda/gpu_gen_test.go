package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// generated runs gen with this machine's toolkit, and returns a kernel of the result.
func generated(t *testing.T, source, kernel string, flags ...string) *core.Kernel {
	t.Helper()
	dev := coretest.Device(t)
	p := project{t, invocation{env: []string{"XDG_CACHE_HOME=" + t.TempDir()}, dir: t.TempDir()}}
	require.NoError(t, os.WriteFile(filepath.Join(p.dir, "k.cu"), []byte(source), 0o600))
	p.gen(exitOK, append(flags, "--package=p", "--arch="+dev.Arch(), "--no-ptx", "k.cu")...)
	return coretest.Keep(core.LoadEmbedded(dev, p.read("k_gen.go"), kernel))(t).Kernel(0)
}

func needNVCC(t *testing.T) {
	t.Helper()
	coretest.Device(t)
	if _, err := loader.Find(loader.KindBinary, loader.NVCC); err != nil {
		testenv.Unsupported(t, "nvcc is not installed")
	}
}

func TestGPUGenWithHostCode(t *testing.T) {
	needNVCC(t)
	header := filepath.Join(t.TempDir(), "tile.h")
	require.NoError(t, os.WriteFile(header, []byte("constexpr int TILE = 1;"), 0o600))
	twice, stream := generated(t, hostSource, "twice", "--compiler=nvcc", "-I", filepath.Dir(header)), coretest.Stream(t)
	in, out := coretest.Keep(core.Upload(stream, []uint8{0, 7, 255}))(t), coretest.Keep(core.Alloc[int64](stream, 3))(t)
	require.NoError(t, twice.Launch(stream, core.Grid1D(3, 3), in, out))
	assert.Equal(t, []int64{1, 15, 511}, coretest.Download(t, stream, out))
}

func TestGPUGenLaunchesFromAKernel(t *testing.T) {
	for _, compiler := range []string{"nvrtc", "nvcc"} {
		t.Run(compiler, func(t *testing.T) {
			if compiler == "nvcc" {
				needNVCC(t)
			}
			root, stream := generated(t, launchingSource, "root", "--compiler="+compiler, "-X-rdc=true"), coretest.Stream(t)
			x := coretest.Keep(core.Upload(stream, make([]int32, 4)))(t)
			require.NoError(t, root.Launch(stream, core.Grid1D(1, 1), x, struct{ first, count int32 }{10, 3}))
			assert.Equal(t, []int32{10, 11, 12, 0}, coretest.Download(t, stream, x))
		})
	}
}
