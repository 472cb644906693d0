package loader

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVersionsInNames(t *testing.T) {
	for name, want := range map[string]string{
		"libnvrtc.so.13.2.51":        "13.2.51",
		"libcuda.so.580.65.06":       "580.65.06",
		"libcuda.so.550.67":          "550.67",
		"libcublas.so.13.0.2.14":     "13.0.2",
		"libcupti.so.2025.3.1":       "2025.3.1",
		"cuda-12.10":                 "12.10",
		"libnvrtc.so.13":             "unknown",
		"nvcuda.dll":                 "unknown",
		"lib.so.99999999999999999.1": "unknown",
	} {
		assert.Equal(t, want, versionInName(name).String(), name)
	}
	assert.Equal(t, Version{13, 10, 0}, builtinsVersion("nvrtc-builtins64_1310.dll"))
	assert.Equal(t, -1, Version{12, 9, 86}.Compare(Version{12, 10, 0}))
}

// FuzzRecords feeds one text to each reader of an installation's records.
func FuzzRecords(f *testing.F) {
	for _, seed := range []string{
		"13.2.51.post1", "nvidia_cuda_nvrtc_cu12-12.9.86.dist-info", "cuda-nvrtc-13.2.51-hecca717_0.json",
		`{"cuda": {"version": "13.0.1"}}`, "nvrtc-builtins64_129.dll", "include-system-site-packages = false",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		seesSystemSites(text)
		versions := []Version{ParseVersion(text), versionInName(text), builtinsVersion(text)}
		for _, packages := range []map[string]Version{wheelPackages([]string{text}, cuda12), condaPackages([]string{text}), toolkitPackages(text)} {
			for _, v := range packages {
				versions = append(versions, v)
			}
		}
		for _, v := range versions {
			require.Equal(t, v, ParseVersion(v.String()))
		}
	})
}
