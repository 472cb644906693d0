// Package objfiletest wraps code in the containers that nvcc and ar make, for
// tests on machines that have neither.
package objfiletest

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
)

// pack appends fixed-size values to data.
func pack(data []byte, values ...any) []byte {
	for _, v := range values {
		data, _ = binary.Append(data, binary.LittleEndian, v) // fails only for a type of no fixed size
	}
	return data
}

func padTo8(data []byte) []byte { return append(bytes.Clone(data), make([]byte, -len(data)&7)...) }

// Fatbin returns an uncompressed fatbin that holds one cubin for the SM number sm.
func Fatbin(cubin []byte, sm uint32) []byte {
	const (
		kindELF, entryVersion = uint16(2), uint16(0x101)
		entrySize             = 64
		minor, major          = uint16(7), uint16(1)
		linux64               = uint64(0x11)
	)
	code := padTo8(cubin)
	return pack([]byte("\x50\xed\x55\xba"), uint16(1), uint16(16), uint64(entrySize+len(code)),
		kindELF, entryVersion, uint32(entrySize), uint64(len(code)), uint64(0), minor, major, sm, uint64(0), linux64, [2]uint64{}, code)
}

// A Section is a part of an ELF file. Data takes the place of Off and Size.
type Section struct {
	Name string
	elf.Section64
	Data []byte
}

// ELF returns a relocatable file with a null section, sections, and their names.
func ELF(machine elf.Machine, flags uint32, sections ...Section) []byte {
	const headerSize = 64
	sections = append(sections, Section{Name: ".shstrtab", Section64: elf.Section64{Type: uint32(elf.SHT_STRTAB)}})
	names := []byte{0}
	var body []byte
	table := pack(nil, elf.Section64{})
	for i, s := range sections {
		s.Section64.Name, names = uint32(len(names)), append(names, s.Name+"\x00"...)
		if i == len(sections)-1 {
			s.Data = names
		}
		s.Off, s.Size, s.Addralign = uint64(headerSize+len(body)), uint64(len(s.Data)), 8
		body, table = append(body, padTo8(s.Data)...), pack(table, s.Section64)
	}
	return pack(nil, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_REL), Machine: uint16(machine), Version: 1, Flags: flags,
		Shoff: uint64(headerSize + len(body)), Ehsize: headerSize, Shentsize: 64, Shnum: uint16(len(sections) + 1), Shstrndx: uint16(len(sections)),
	}, body, table)
}

// Object returns an x86-64 object file that holds a fatbin of relocatable code.
func Object(fatbin []byte) []byte {
	data := elf.Section64{Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC)}
	return ELF(elf.EM_X86_64, 0,
		Section{"__nv_relfatbin", data, fatbin},
		Section{"__nv_module_id", data, []byte("_test_module\x00")},
		Section{".nvFatBinSegment", data, pack(nil, uint32(0x466243b1), uint32(1), [2]uint64{})})
}

// Archive returns a static library with no symbol index.
func Archive(members ...[]byte) []byte {
	data := []byte("!<arch>\n")
	for i, member := range members {
		data = fmt.Appendf(data, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s", fmt.Sprintf("m%d.o/", i), 0, 0, 0, 0o644, len(member), member)
		data = append(data, "\n"[:len(member)%2]...)
	}
	return data
}
