package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// realToolkit returns a toolkit's root as the loader reports it.
func realToolkit(t *testing.T, set string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(testenv.Toolkit(t, set))
	require.NoError(t, err)
	return root
}

// withOnly returns surroundings in which no variable but those of env leads to CUDA.
func withOnly(env ...string) invocation {
	var cleared []string
	for name := range strings.FieldsSeq("PURECUDA_TOOLKIT VIRTUAL_ENV CONDA_PREFIX CUDA_PATH CUDA_HOME LD_LIBRARY_PATH PATH") {
		cleared = append(cleared, name+"=")
	}
	return invocation{env: append(cleared, env...)}
}

func TestFindOneNamePrintsOnlyThePath(t *testing.T) {
	root := realToolkit(t, "13.2")
	in := withOnly("PURECUDA_TOOLKIT=" + root)
	for line, file := range map[string]string{
		"nvrtc":                    "lib/libnvrtc.so.13",
		"NVJITLINK":                "lib/libnvJitLink.so.13",
		"--kind header nvvm":       "nvvm/include",
		"--kind static cudadevrt":  "lib/libcudadevrt.a",
		"device --kind=bitcode":    "nvvm/libdevice/libdevice.10.bc",
		"device":                   "nvvm/libdevice/libdevice.10.bc",
		"--kind library -- cudart": "lib/libcudart.so.13",
	} {
		o := in.run(t, strings.Fields("find "+line)...).requireExit(t, exitOK)
		assert.Equal(t, filepath.Join(root, file)+"\n", o.stdout)
	}
}

func TestFindPrintsOddPathsExactlyForScripts(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Unsupported(t, "only Linux allows such a name")
	}
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	root := filepath.Join(top, "Zoë's \x1b[31m\xe9 kit")
	program := filepath.Join(root, "bin", "ptxas")
	require.NoError(t, os.MkdirAll(filepath.Dir(program), 0o755))
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n"), 0o755))
	in := withOnly("PURECUDA_TOOLKIT=" + root)
	assert.Equal(t, program+"\n", in.run(t, "find", "ptxas").requireExit(t, exitOK).stdout)

	var terminal strings.Builder
	writePath(&terminal, program, true)
	for _, text := range []string{
		terminal.String(), in.run(t, "find").stdout, in.run(t, "find", "--explain", "ptxas").stdout, in.run(t, "find", "nvrtc").stderr,
	} {
		assert.Contains(t, text, `Zoë's \x1b[31m\xe9 kit`)
		assert.NotContains(t, text, "\x1b")
	}
}

func TestFindEverything(t *testing.T) {
	root := realToolkit(t, "12.9")
	in := withOnly("PURECUDA_TOOLKIT="+root, "PURECUDA_LIB_NCCL=none")
	table := in.run(t, "find").requireExit(t, exitOK).stdout
	assert.Regexp(t, `(?m)^library +nvrtc +12\.9\.\d+ +override \(PURECUDA_TOOLKIT\) +/.*/libnvrtc\.so\.12$`, table)
	assert.Regexp(t, `(?m)^library +nccl +- +not-found +-$`, table)
	count := 0
	for _, kind := range allKinds {
		report := decodeReport[findReport](t, in.run(t, "find", "--json", "--kind", string(kind)))
		assert.Len(t, report.Parts, len(loader.Names(kind)))
		count += len(report.Parts)
	}
	assert.Equal(t, 1+count, strings.Count(table, "\n"))
}

func TestFindFailsIfAnyNamedPartIsMissing(t *testing.T) {
	root := realToolkit(t, "13.2")
	in := withOnly("PURECUDA_TOOLKIT="+root, "PURECUDA_LIB_NCCL=none")
	o := in.run(t, "find", "--json", "nvrtc", "nccl").requireExit(t, exitFailure)
	parts := decodeReport[findReport](t, o).Parts
	require.Len(t, parts, 2)
	assert.Equal(t, part{
		partID: partID{loader.KindLibrary, loader.NVRTC}, Status: partFound, Path: filepath.Join(root, "lib", "libnvrtc.so.13"),
		Version: parts[0].Version, Step: loader.StepOverride, Source: "PURECUDA_TOOLKIT", Root: root,
	}, parts[0])
	assert.Regexp(t, `^13\.2\.\d+$`, parts[0].Version)
	assert.Equal(t, partNotFound, parts[1].Status)
	assert.Contains(t, o.stderr, parts[1].Problem+". "+parts[1].Remedy)
}

func TestFindMissSaysWhereItLooked(t *testing.T) {
	dir := t.TempDir()
	o := withOnly("CUDA_PATH="+dir).run(t, "find", "custabilizer").requireExit(t, exitFailure)
	assert.Empty(t, o.stdout)
	assert.Contains(t, o.stderr, "Install NVIDIA's custabilizer package")
	assert.Contains(t, o.stderr, "looked in (CUDA_PATH)")
}

func TestFindNothingIsAFailure(t *testing.T) {
	var off []string
	for _, name := range loader.Names(loader.KindLibrary) {
		off = append(off, "PURECUDA_LIB_"+strings.ToUpper(strings.ReplaceAll(string(name), "-", "_"))+"=none")
	}
	assert.Contains(t, withOnly(off...).run(t, "find", "--kind", "library").requireExit(t, exitFailure).stderr, "nothing was found")
}

func TestFindReportsAWrongOverrideOnce(t *testing.T) {
	o := withOnly("PURECUDA_TOOLKIT="+t.TempDir()).run(t, "find").requireExit(t, exitFailure)
	assert.Regexp(t, `library +nvrtc +- +wrong-override`, o.stdout)
	assert.Equal(t, 1, strings.Count(o.stderr, "it holds no part of CUDA"), o.stderr)
}

func TestFindExplains(t *testing.T) {
	in := withOnly("CONDA_PREFIX="+realToolkit(t, "nvrtc-13.3"), "CUDA_PATH="+realToolkit(t, "12.9"), "LD_LIBRARY_PATH=.")
	text := in.run(t, "find", "--explain", "nvrtc").requireExit(t, exitOK).stdout
	assert.Regexp(t, `outranked +conda \(CONDA_PREFIX\) +\S+libnvrtc.so.13 \(13\.3\.\d+\): its installation has no matching`, text)
	assert.Regexp(t, `rejected +system \(LD_LIBRARY_PATH\) +\.: not an absolute path`, text)
	assert.Regexp(t, `chosen +\S+ \(.*libnvrtc\.so\.1[23] `, text)
	parts := decodeReport[findReport](t, in.run(t, "find", "--explain", "--json", "nvrtc")).Parts
	assert.Len(t, parts[0].Candidates, strings.Count(text, "\n")-1)
}

func TestFindWarnsOfMixingOnStderr(t *testing.T) {
	linker := filepath.Join(realToolkit(t, "12.9"), "lib", "libnvJitLink.so.12")
	o := withOnly("PURECUDA_TOOLKIT="+realToolkit(t, "13.2"), "PURECUDA_LIB_NVJITLINK="+linker).run(t, "find", "nvJitLink").requireExit(t, exitOK)
	assert.Equal(t, linker+"\n", o.stdout)
	assert.Contains(t, o.stderr, "warning: library nvJitLink: mixed installations")
}

func TestFindWrongUsage(t *testing.T) {
	for line, message := range map[string]string{
		"cuda nvrct":          `Did you mean "nvrtc"?`,
		"libcublas.so.13":     `Did you mean "cublas"?`,
		"ptaxs":               `Did you mean the binary "ptxas"?`,
		"--kind static nvrtc": `Did you mean the library "nvrtc"?`,
		"--kind dll nvrtc":    "the kinds are library, binary, header, static, bitcode",
	} {
		o := purecuda(t, strings.Fields("find "+line)...).requireExit(t, exitUsage)
		assert.Empty(t, o.stdout)
		assert.Contains(t, o.stderr, message)
	}
}

func TestFindCompletesNamesAndKinds(t *testing.T) {
	assert.Equal(t, "nvrtc\nnvrtc-builtins\n:4\n", purecuda(t, "__complete", "find", "nvr").stdout)
	assert.Equal(t, "cudart_static\n:4\n", purecuda(t, "__complete", "find", "--kind", "static", "cudadevrt", "cud").stdout)
	assert.Contains(t, purecuda(t, "__complete", "find", "--kind", "").stdout, "bitcode\n")
}
