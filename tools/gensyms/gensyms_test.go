package main

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const baseHeader = `
#define CUDA_VERSION 13020
typedef enum { CUDA_SUCCESS = 0, CUDA_ERROR_BAD = 1 } CUresult;
#define cuOpen cuOpen_v2
CUresult cuOpen(const char *name, int *out);
`

// generateFrom generates a package from header into root, and returns its functions.
func generateFrom(t *testing.T, root, header string, p patches) (string, error) {
	t.Helper()
	toolkit := t.TempDir()
	if err := writeFile(filepath.Join(toolkit, "include", "cuda.h"), []byte(header)); err != nil {
		t.Fatal(err)
	}
	lib := &library{dir: "cuda", loaderName: "CUDA", status: "CUresult", headers: []string{"cuda.h"}, prefixes: []string{"CUDA_", "CU", "cu"}, patches: p}
	if err := run(root, []string{toolkit}, []*library{lib}); err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(root, "cuda", "cuda.gen.go"))
	return string(text), err
}

func TestANewRevisionDoesNotTakeAnOldName(t *testing.T) {
	root := t.TempDir()
	if _, err := generateFrom(t, root, baseHeader, patches{}); err != nil {
		t.Fatal(err)
	}
	newer := strings.Replace(baseHeader, "#define cuOpen cuOpen_v2", "CUresult cuOpen_v2(const char *name, int *out);\n#define cuOpen cuOpen_v3", 1)
	text, err := generateFrom(t, root, newer, patches{})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`procOpen = ffi.Proc{Lib: &lib, Name: "cuOpen_v2", Symbol: "cuOpen_v2"`,
		`procOpenV3 = ffi.Proc{Lib: &lib, Name: "cuOpen", Symbol: "cuOpen_v3"`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %s in:\n%s", want, text)
		}
	}

	_, err = generateFrom(t, root, baseHeader, patches{})
	if err == nil || !strings.Contains(err.Error(), "OpenV3 is bound to cuOpen_v3, which the headers no longer declare") {
		t.Errorf("dropping a function gave %v", err)
	}
}

func TestWhatCannotBeBoundFailsAndWritesNothing(t *testing.T) {
	for want, c := range map[string]struct {
		extra   string
		patches patches
	}{
		"cuHidden is neither bound nor listed":  {extra: "#ifdef _WIN32\nCUresult cuHidden(void);\n#endif\n"},
		"only functions of fixed arity":         {extra: "CUresult cuPrint(int n, ...);\n"},
		"add a rename patch":                    {extra: "typedef int CUthing, CUDA_THING_t;\nCUresult cuThing(void);\n"},
		"patch for cuGone has no target in the": {patches: patches{omit: map[string]string{"cuGone": "a reason"}}},
	} {
		root := t.TempDir()
		if _, err := generateFrom(t, root, baseHeader+c.extra, c.patches); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if written, _ := os.ReadDir(root); len(written) > 0 {
			t.Errorf("%s: wrote %v", want, written)
		}
	}
}

func TestNames(t *testing.T) {
	lib := cudaLibrary()
	for c, want := range map[string]string{
		"cuIpcOpenMemHandle":       "IPCOpenMemHandle",
		"CU_MEMHOSTALLOC_PORTABLE": "MemHostAllocPortable",
		"CU_AD_FORMAT_UNORM_INT8":  "ADFormatUnormInt8",
	} {
		if got := lib.goName(c); got != want {
			t.Errorf("%s is called %s, want %s", c, got, want)
		}
	}
	for c, want := range map[string]string{"sharedMemBytes": "sharedMemBytes", "l2Promotion": "l2Promotion", "ByteCount": "byteCount", "map": "mapArg"} {
		if got := paramName(c); got != want {
			t.Errorf("the parameter %s is called %s, want %s", c, got, want)
		}
	}
}

// FuzzParseTable checks that a byte order mark and CRLF line ends change nothing.
func FuzzParseTable(f *testing.F) {
	for _, seed := range []string{"", "# c\nformat 1\na b\n", "format 2\n", "format 1\na b\na c\n", "format 1\na\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.TrimLeft(text, "\ufeff")
		clean, cleanErr := parseTable(text)
		saved, savedErr := parseTable("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
		if (cleanErr == nil) != (savedErr == nil) || !maps.Equal(clean, saved) {
			t.Errorf("got %v, %v; the clean text gives %v, %v", saved, savedErr, clean, cleanErr)
		}
	})
}
