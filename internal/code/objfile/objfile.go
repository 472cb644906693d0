// Package objfile recognises GPU code and checks its structure.
//
// The driver takes an image without its length, and the linkers trust the
// offsets inside one. Whatever passes [Inspect] keeps them within its bytes.
package objfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Kind is a container format.
type Kind uint8

// The formats that [Inspect] knows.
const (
	Cubin Kind = iota + 1
	PTX
	LTOIR
	Fatbin
	Object
	Archive
)

func (k Kind) String() string {
	names := [...]string{Cubin: "cubin", PTX: "ptx", LTOIR: "ltoir", Fatbin: "fatbin", Object: "object", Archive: "archive"}
	if k == 0 || int(k) >= len(names) {
		return fmt.Sprintf("Format(%d)", uint8(k))
	}
	return names[k]
}

// File is what [Inspect] learned.
type File struct {
	Kind Kind
	// Arch is such as "sm_90a", or empty where there is not exactly one.
	Arch string
	// Data is the input, less the byte order mark and terminator of PTX.
	Data []byte
}

var le = binary.LittleEndian

const (
	elfMagic     = "\x7fELF"
	fatbinMagic  = "\x50\xed\x55\xba"
	ltoirMagic   = "\xed\x43\x4e\x7f"
	archiveMagic = "!<arch>\n"

	bitcodeMagic        = "BC\xc0\xde"
	wrappedBitcodeMagic = "\xde\xc0\x17\x0b"
)

// Inspect recognises the format of data and checks it.
func Inspect(data []byte) (File, error) {
	file := File{Data: data}
	var err error
	switch {
	case len(data) == 0:
		return File{}, errors.New("it is empty")
	case hasMagic(data, elfMagic):
		file.Kind, file.Arch, err = checkELF(data, anywhere)
	case hasMagic(data, fatbinMagic):
		file.Kind, err = Fatbin, checkFatbins(data)
	case hasMagic(data, ltoirMagic):
		file.Kind = LTOIR
		file.Arch, err = checkLTOIR(data)
	case hasMagic(data, archiveMagic):
		file.Kind, err = Archive, checkArchive(data)
	case isCOFF(data):
		file.Kind, err = Object, checkCOFF(data)
	case hasMagic(data, "!<thin>\n"):
		return File{}, errors.New("it is a thin archive, which only names its members; make it again without ar's T option")
	case IsBitcode(data):
		return File{}, errors.New("it is LLVM bitcode; compile it as NVVM IR first")
	case hasMagic(data, "\xff\xfe"), hasMagic(data, "\xfe\xff"):
		return File{}, errors.New("it is UTF-16 text; save it as UTF-8")
	default:
		file.Kind = PTX
		file.Data = bytes.TrimRight(bytes.TrimPrefix(data, []byte("\uFEFF")), "\x00")
		file.Arch, err = checkPTX(file.Data)
	}
	switch {
	case errors.Is(err, errUnknown):
		return File{}, err
	case err != nil:
		return File{}, fmt.Errorf("the %s is cut short or malformed: %w", file.Kind, err)
	}
	return file, nil
}

var errUnknown = errors.New("it is not a cubin, PTX, LTO-IR, fatbin, object file or archive")

// IsBitcode reports whether data starts as LLVM bitcode, bare or wrapped.
func IsBitcode[T string | []byte](data T) bool {
	return hasMagic(data, bitcodeMagic) || hasMagic(data, wrappedBitcodeMagic)
}

func hasMagic[T string | []byte](data T, magic string) bool {
	return len(data) >= len(magic) && string(data[:len(magic)]) == magic
}

// span returns size bytes of data from offset, or an error about what.
func span(data []byte, offset, size uint64, what string) ([]byte, error) {
	if total := uint64(len(data)); offset > total || size > total-offset {
		return nil, fmt.Errorf("%s needs %d bytes at offset %d, and there are %d in all", what, size, offset, total)
	}
	return data[offset : offset+size], nil
}

func archName(sm uint32, specific bool) string {
	switch {
	case sm == 0:
		return ""
	case specific:
		return fmt.Sprintf("sm_%da", sm)
	}
	return fmt.Sprintf("sm_%d", sm)
}
