package objfile_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/code/objfile"
	"github.com/purecuda/purecuda/internal/testing/objfiletest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const machineCUDA = 190

var le = binary.LittleEndian

func packed(values ...any) (data []byte) {
	for _, v := range values {
		data, _ = binary.Append(data, le, v)
	}
	return data
}

// cubin defines "f", has a weak "g", needs "h", and has one relocation.
func cubin(relocated uint32) []byte {
	symbol := func(name uint32, bind elf.SymBind, section uint16) elf.Sym64 {
		return elf.Sym64{Name: name, Info: elf.ST_INFO(bind, elf.STT_FUNC), Shndx: section}
	}
	return objfiletest.ELF(machineCUDA, 90,
		objfiletest.Section{Name: ".strtab", Section64: elf.Section64{Type: uint32(elf.SHT_STRTAB)}, Data: []byte("\x00f\x00g\x00h\x00")},
		objfiletest.Section{
			Name: ".symtab", Section64: elf.Section64{Type: uint32(elf.SHT_SYMTAB), Link: 1, Entsize: elf.Sym64Size},
			Data: packed(elf.Sym64{}, symbol(1, elf.STB_GLOBAL, 3), symbol(3, elf.STB_WEAK, 3), symbol(5, elf.STB_GLOBAL, 0)),
		},
		objfiletest.Section{Name: ".text", Section64: elf.Section64{Type: uint32(elf.SHT_PROGBITS)}, Data: make([]byte, 16)},
		objfiletest.Section{Name: ".rel", Section64: elf.Section64{Type: uint32(elf.SHT_REL), Link: 2, Info: 3, Entsize: 16}, Data: packed(elf.Rel64{Info: elf.R_INFO(relocated, 1)})})
}

// coff is a Windows object file with one section, no symbols and no long names.
func coff(fatbin []byte) []byte {
	const start = 20 + 40
	return packed(uint16(0x8664), uint16(1), uint32(0), uint32(start+len(fatbin)), uint64(0),
		[]byte("__nv_rel"), uint64(0), uint32(len(fatbin)), uint32(start), [16]byte{}, fatbin, uint32(4))
}

const ptx = `// .version in a comment {
.version 8.0 /* ( */
.target sm_90a, debug
.file 1 "a}b.cu"
.visible .func (.param .b32 result) declared(.param .b32 x);
.visible .func (.param .b32 result) f(.param .b32 x) { ret; }
.weak .func g() { ret; }
.extern .func h();
.visible .global .attribute(.managed) .align 4 .b8 table[2] = {1, 2};
.visible .const .u32 plain;
.visible .entry k() .maxntid 32, 1, 1 { ret; }`

var (
	fatbin  = objfiletest.Fatbin(cubin(3), 90)
	ltoir   = []byte("\xed\x43\x4e\x7f\x01\x42\x02\x72\x03\x02\x07\x00\x18\x00\x01\x00\x20\x00\x00\x00\x20\x00\x00\x00" + "\x01\x00\x84\x03\x00\x00\x00\x00" + "body")
	samples = []objfile.File{
		{Kind: objfile.Cubin, Arch: "sm_90", Data: cubin(3)},
		{Kind: objfile.LTOIR, Arch: "sm_90", Data: ltoir},
		{Kind: objfile.Fatbin, Data: fatbin},
		{Kind: objfile.Object, Data: objfiletest.Object(fatbin)},
		{Kind: objfile.Object, Data: coff(fatbin)},
		{Kind: objfile.Archive, Data: objfiletest.Archive(objfiletest.Object(fatbin))},
		{Kind: objfile.Archive, Data: objfiletest.Archive(coff(fatbin))},
	}
)

func TestEveryCutIsRefused(t *testing.T) {
	for _, sample := range samples {
		file, err := objfile.Inspect(sample.Data)
		require.NoError(t, err, sample.Kind)
		assert.Equal(t, sample, file)
		for size := range len(sample.Data) {
			_, err := objfile.Inspect(sample.Data[:size:size])
			assert.Error(t, err, "%d bytes of the %v", size, sample.Kind)
		}
	}
}

func TestPTX(t *testing.T) {
	for _, saved := range []string{ptx, "\uFEFF" + ptx, ptx + "\x00\x00"} {
		file, err := objfile.Inspect([]byte(saved))
		require.NoError(t, err)
		assert.Equal(t, objfile.File{Kind: objfile.PTX, Arch: "sm_90a", Data: []byte(ptx)}, file)
	}
}

func patched(data []byte, at int, value ...byte) []byte {
	data = bytes.Clone(data)
	copy(data[at:], value)
	return data
}

func TestRefusalsNameTheCause(t *testing.T) {
	object := objfiletest.Object(fatbin)
	for want, data := range map[string]string{
		"it is empty":                     "",
		"it is not a cubin, PTX":          "__global__ void k() {}",
		"thin archive":                    "!<thin>\n",
		"compile it as NVVM IR":           "BC\xc0\xde",
		"save it as UTF-8":                "\xff\xfe.\x00",
		"no .target directive":            ".version 8.0",
		"ends inside a comment":           ptx + "/*",
		"brackets do not pair up":         ptx[:len(ptx)-1],
		"ends inside a declaration":       ptx + " .global .u32 x",
		"line 12 has a NUL byte":          ptx + "\n\x00;",
		"not 64-bit little-endian":        string(patched(cubin(3), 4, 1)),
		"a relocation uses symbol 4 of 4": string(cubin(4)),
		"is named as a string table":      string(patched(cubin(3), 62, 3)),
		"host program or shared library":  string(patched(object, 16, byte(elf.ET_DYN))),
		"it holds host code":              string(objfiletest.Fatbin(object, 90)),
		"not one of version 1":            string(patched(fatbin, 4, 2)),
		"its name needs":                  string(patched(fatbin, 16+36, 0xff)),
		`section "__nv_relfatbin"`:        string(objfiletest.Object(fatbin[:len(fatbin)-8])),
		`member "m1.o/"`:                  string(objfiletest.Archive(object, object[:100])),
		"member header at offset 8":       string(patched(objfiletest.Archive(object), 8+48, 'x')),
		"out of order":                    string(patched(ltoir, 20, 0x10)),
		"list of options has no end":      string(patched(ltoir, 28, 9)),
	} {
		_, err := objfile.Inspect([]byte(data))
		assert.ErrorContains(t, err, want)
	}
}

func TestExports(t *testing.T) {
	names, linkable := objfile.Exports(cubin(3))
	assert.Equal(t, []string{"f"}, names)
	assert.True(t, linkable)
	_, linkable = objfile.Exports(patched(cubin(3), 16, byte(elf.ET_EXEC)))
	assert.False(t, linkable)
	names, _ = objfile.Exports([]byte(ptx))
	assert.Equal(t, []string{"f", "table", "plain", "k"}, names)
}

func kernelInfo(records string) []byte {
	return objfiletest.ELF(machineCUDA, 90, objfiletest.Section{Name: ".nv.info.k", Section64: elf.Section64{Type: uint32(elf.SHT_LOPROC)}, Data: []byte(records)})
}

const paramRecord, paramBytesRecord = "\x04\x17\x04\x00\x04\x17\x00\x00", "\x03\x19\x08\x00"

func TestParamCountIsNeverGuessed(t *testing.T) {
	whole := kernelInfo(paramRecord + paramBytesRecord + paramRecord)
	count, ok := objfile.ParamCount(whole, "k")
	assert.True(t, ok)
	assert.Equal(t, 2, count)
	_, ok = objfile.ParamCount(whole, "")
	assert.False(t, ok, "the start of a name")
	for name, data := range map[string][]byte{
		"PTX":                           []byte(ptx),
		"no such kernel":                cubin(3),
		"a cut file":                    whole[:40],
		"a cut record":                  kernelInfo(paramBytesRecord + paramRecord + paramRecord[:6]),
		"parameters of an unknown form": kernelInfo(paramBytesRecord),
	} {
		_, ok := objfile.ParamCount(data, "k")
		assert.False(t, ok, name)
	}
}

func TestWhatTheToolkitsShip(t *testing.T) {
	for _, set := range []string{"12.9", "13.2"} {
		read := func(pattern string) []byte {
			paths, _ := filepath.Glob(filepath.Join(testenv.Toolkit(t, set), pattern))
			require.NotEmpty(t, paths, pattern)
			data, err := os.ReadFile(paths[0])
			require.NoError(t, err)
			return data
		}
		archive := read("targets/*/lib/libcudadevrt.a")
		file, err := objfile.Inspect(archive)
		require.NoError(t, err)
		assert.Equal(t, objfile.Archive, file.Kind)
		object := archive[bytes.Index(archive, []byte(elf.ELFMAG)):]
		_, err = objfile.Inspect(archive[:len(archive)-len(object)-60])
		assert.Error(t, err, "cut between members")
		parsed, err := elf.NewFile(bytes.NewReader(object))
		require.NoError(t, err)
		fatbin, err := parsed.Section("__nv_relfatbin").Data()
		require.NoError(t, err)
		for kind, data := range map[objfile.Kind][]byte{objfile.Object: object, objfile.Fatbin: fatbin} {
			file, err := objfile.Inspect(data)
			require.NoError(t, err)
			assert.Equal(t, kind, file.Kind)
			_, err = objfile.Inspect(data[:len(data)-16])
			assert.ErrorContains(t, err, "cut short")
		}

		bitcode := read("nvvm/libdevice/libdevice.10.bc")
		for _, data := range [][]byte{bitcode, wrap(bitcode)} {
			assert.NoError(t, objfile.CheckBitcode(data))
			assert.Error(t, objfile.CheckBitcode(data[:len(data)/2]))
		}
	}
}

func wrap(bitcode []byte) []byte {
	return packed([]byte("\xde\xc0\x17\x0b"), uint32(0), uint32(20), uint32(len(bitcode)), uint32(0), bitcode)
}

func FuzzInspect(f *testing.F) {
	f.Add([]byte(ptx))
	f.Add(kernelInfo(paramBytesRecord + paramRecord))
	for _, sample := range samples {
		f.Add(sample.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clip(data) // so that reading past the end panics
		names, _ := objfile.Exports(data)
		for _, name := range names {
			assert.Contains(t, string(data), name)
		}
		count, _ := objfile.ParamCount(data, "k")
		assert.LessOrEqual(t, 4*count, len(data))
		if file, err := objfile.Inspect(data); err == nil {
			again, err := objfile.Inspect(file.Data)
			require.NoError(t, err)
			assert.Equal(t, file, again)
		}
	})
}

func FuzzCheckBitcode(f *testing.F) {
	module := packed([]byte("BC\xc0\xde"), uint32(8<<2|1), uint32(1), uint32(0))
	f.Add(module)
	f.Add(wrap(module))
	f.Fuzz(func(t *testing.T, data []byte) {
		if objfile.CheckBitcode(slices.Clip(data)) == nil && bytes.HasPrefix(data, []byte("BC")) {
			assert.NoError(t, objfile.CheckBitcode(wrap(data)))
		}
	})
}
