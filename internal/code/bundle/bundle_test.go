package bundle

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/code/gpuarch"
)

func images(t testing.TB, compiler Release, archs string) (list []Image) {
	t.Helper()
	for name := range strings.FieldsSeq(archs) {
		arch, err := gpuarch.Parse(name)
		require.NoError(t, err)
		image, err := NewImage(arch, compiler, []byte("code for "+name))
		require.NoError(t, err)
		list = append(list, image)
	}
	return list
}

// firstFormat must stay readable for ever.
const firstFormat = `
-----BEGIN PURECUDA CODE-----
Arch: sm_90a
Compiler: 12.9
Format: 1

S87PSwEA
-----END PURECUDA CODE-----
`

func TestDecode(t *testing.T) {
	list, err := Decode(firstFormat)
	require.NoError(t, err)
	require.Len(t, list, 1)
	assert.Equal(t, "sm_90a 12.9", list[0].Arch.String()+" "+list[0].Compiler.String())
	data, err := list[0].Data()
	require.NoError(t, err)
	assert.Equal(t, "cond", string(data))

	for _, c := range [][3]string{
		{"Format: 1", "Format: 2", `in format "2", and this release of purecuda reads format 1`},
		{"sm_90a", "sm90", "not an architecture"},
		{"12.9", "new", "the compiler of the code for sm_90a"},
		{"S87P", "S8?P", "damaged"},
	} {
		_, err := Decode(firstFormat + strings.Replace(firstFormat, c[0], c[1], 1))
		assert.ErrorContains(t, err, c[2])
	}
	list, err = Decode(strings.Replace(firstFormat, "SwEA", "", 1))
	require.NoError(t, err)
	_, err = list[0].Data()
	assert.ErrorContains(t, err, "the code for sm_90a is damaged")
}

func FuzzDecode(f *testing.F) {
	f.Add(firstFormat)
	f.Add(Encode(images(f, Release{13, 2}, "sm_75 compute_100f")))
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Decode(text)
		if err != nil {
			return
		}
		again, err := Decode(Encode(list))
		require.NoError(t, err)
		assert.Equal(t, list, again)
	})
}

func TestChoose(t *testing.T) {
	const many = "compute_75 compute_90a compute_100f sm_75 sm_80 sm_86 sm_90a sm_90 sm_100a sm_100f"
	for _, c := range []struct {
		archs            string
		compiler, driver Release
		sm               int
		want             string // the order, or the error
	}{
		{many, Release{12, 9}, Release{13, 0}, 75, "sm_75 compute_75"},
		{many, Release{12, 9}, Release{13, 0}, 80, "sm_80 compute_75"},
		{many, Release{12, 9}, Release{13, 0}, 89, "sm_86 sm_80 compute_75"},
		{many, Release{12, 9}, Release{13, 0}, 90, "sm_90a sm_90 compute_90a compute_75"},
		{many, Release{12, 9}, Release{13, 0}, 100, "sm_100a sm_100f compute_100f compute_75"},
		{many, Release{12, 9}, Release{13, 0}, 103, "sm_100f compute_100f compute_75"},
		{many, Release{12, 9}, Release{12, 9}, 120, "compute_75"},
		{many, Release{13, 2}, Release{13, 0}, 90, "sm_90a sm_90"},
		{"sm_80 sm_100", Release{12, 9}, Release{13, 0}, 90, "there is code for sm_80, sm_100, and this GPU needs sm_90; generate again with --arch sm_90"},
		{"sm_86", Release{12, 9}, Release{13, 0}, 80, "there is code for sm_86, and this GPU needs sm_80; generate again with --arch sm_80"},
		{"sm_90", Release{13, 2}, Release{12, 8}, 90, "there is code for sm_90, of which sm_90 suits this GPU but needs a CUDA 13.0 driver, " +
			"and this is 12.8; update the driver, or generate again with --arch sm_90 and NVRTC 12"},
		{"sm_80 compute_80", Release{13, 2}, Release{13, 0}, 90, "there is code for sm_80, compute_80, of which compute_80 suits this GPU but needs a " +
			"CUDA 13.2 driver, and this is 13.0; update the driver, or generate again with --arch sm_90 and NVRTC 13"},
	} {
		fit, err := Choose(images(t, c.compiler, c.archs), c.sm, c.driver)
		var got []string
		for _, image := range fit {
			got = append(got, image.Arch.String())
		}
		if err != nil {
			got = append(got, err.Error())
		}
		assert.Equal(t, c.want, strings.Join(got, " "), "sm_%d", c.sm)
	}
}
