package core_test

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
)

const emptyPTX = ".version 7.0\n.target sm_75\n"

// storedPTX is version 1 of the stored form, less its checksum. It must stay readable.
const storedPTX = "purecuda code\x00\x01" + "\x05a.ptx" + "\x1b" + emptyPTX + "\x04a<1>\x02_a" + "\x04b<2>\x02_b"

func withChecksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(data[:len(data):len(data)], crc32.ChecksumIEEE(data))
}

func TestObjectCodeIsImmutable(t *testing.T) {
	data, symbols := []byte(emptyPTX), map[string]string{"a<1>": "_a"}
	plain, err := core.NewObjectCode(data)
	require.NoError(t, err)
	code := plain.WithName("a.ptx").WithSymbols(symbols)
	clear(data)
	clear(symbols)
	clear(code.Bytes())
	clear(code.Symbols())
	assert.Equal(t, emptyPTX, string(code.Bytes()))
	assert.Equal(t, map[string]string{"a<1>": "_a"}, code.Symbols())
	assert.Equal(t, `ptx "a.ptx" for sm_75`, code.String())
	assert.Equal(t, "ptx for sm_75", plain.String())
	assert.Empty(t, plain.Symbols())
	assert.ErrorContains(t, code.UnmarshalBinary(withChecksum([]byte(storedPTX))), "immutable")
}

func TestReadObjectCode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "café au lait.cubin")
	_, err := core.ReadObjectCode(path)
	assert.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.WriteFile(path, nil, 0o644))
	_, err = core.ReadObjectCode(path)
	assert.ErrorIs(t, err, core.ErrInvalidCode)
	assert.EqualError(t, err, path+": invalid object code: it is empty")

	require.NoError(t, os.WriteFile(path, []byte("\uFEFF"+emptyPTX), 0o644))
	code, err := core.ReadObjectCode(path)
	require.NoError(t, err)
	assert.Equal(t, core.PTX, code.Format())
	assert.Equal(t, path, code.Name())
	assert.Equal(t, emptyPTX, string(code.Bytes()))
}

func TestEmptyObjectCode(t *testing.T) {
	for _, code := range []*core.ObjectCode{nil, {}} {
		assert.Empty(t, code.Bytes())
		assert.Zero(t, code.Format())
		assert.Empty(t, code.Name())
		assert.Empty(t, code.Symbols())
		_, ok := code.Arch()
		assert.False(t, ok)
		assert.Equal(t, "empty object code", code.WithName("a").WithSymbols(nil).String())
		_, err := code.MarshalBinary()
		assert.ErrorIs(t, err, core.ErrInvalidCode)
		assert.Error(t, code.UnmarshalBinary(nil))
	}
}

func TestStoredObjectCode(t *testing.T) {
	stored := withChecksum([]byte(storedPTX))
	var code core.ObjectCode
	require.NoError(t, code.UnmarshalBinary(stored))
	assert.Equal(t, `ptx "a.ptx" for sm_75`, code.String())
	assert.Equal(t, map[string]string{"a<1>": "_a", "b<2>": "_b"}, code.Symbols())
	again, err := code.MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, stored, again)

	for i := range stored {
		assert.ErrorIs(t, new(core.ObjectCode).UnmarshalBinary(stored[:i]), core.ErrInvalidCode)
		stored[i] ^= 1
		assert.ErrorIs(t, new(core.ObjectCode).UnmarshalBinary(stored), core.ErrInvalidCode)
		stored[i] ^= 1
	}
	assert.ErrorContains(t, new(core.ObjectCode).UnmarshalBinary(withChecksum([]byte("purecuda code\x00\x03"))), "version 3")
}

func FuzzUnmarshalObjectCode(f *testing.F) {
	f.Add([]byte(storedPTX))
	f.Add([]byte(storedPTX[:20]))
	f.Add([]byte("purecuda code\x00\x02\x09\x02_a\x05\x04\x03\x08PQ" + storedPTX[15:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		var code, again core.ObjectCode
		if err := code.UnmarshalBinary(withChecksum(data)); err != nil {
			require.ErrorIs(t, err, core.ErrInvalidCode)
			return
		}
		stored, err := code.MarshalBinary()
		require.NoError(t, err)
		require.NoError(t, again.UnmarshalBinary(stored))
		assert.Equal(t, code, again)
	})
}

func TestFormatAsText(t *testing.T) {
	var formats []core.Format
	require.NoError(t, json.Unmarshal([]byte(`["", "CUBIN", "Ptx", "ltoir", "fatbin", "object", "archive"]`), &formats))
	assert.Equal(t, []core.Format{0, core.Cubin, core.PTX, core.LTOIR, core.Fatbin, core.Object, core.Archive}, formats)
	text, err := json.Marshal(formats[:3])
	require.NoError(t, err)
	assert.JSONEq(t, `["", "cubin", "ptx"]`, string(text))
	assert.ErrorContains(t, new(core.Format).UnmarshalText([]byte("elf")), `unknown format "elf"`)
	_, err = core.Format(99).MarshalText()
	assert.ErrorContains(t, err, "Format(99)")
}

func TestStoredParamTypes(t *testing.T) {
	var plain, restored core.ObjectCode
	require.NoError(t, plain.UnmarshalBinary(withChecksum([]byte(storedPTX))))
	assert.Empty(t, plain.ParamTypes())
	types := map[string][]core.ParamType{"_a": {{Name: "ns::P", Pointer: true, Const: true, Size: 300}, {}}, "_b": {{Name: "int"}}}
	code := plain.WithParamTypes(types)
	stored, err := code.MarshalBinary()
	require.NoError(t, err)
	require.NoError(t, restored.UnmarshalBinary(stored))
	assert.Equal(t, code, &restored)
	assert.Equal(t, types, restored.WithName("b").WithSymbols(nil).ParamTypes())

	types["_b"][0].Name = "changed"
	code.ParamTypes()["_b"][0].Name = "changed"
	assert.Equal(t, "int", code.ParamTypes()["_b"][0].String())
	assert.Empty(t, plain.ParamTypes())
}
