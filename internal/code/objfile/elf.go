package objfile

import (
	"bytes"
	"errors"
	"fmt"
)

// Sizes and codes of 64-bit ELF, with CUDA's own section types.
const (
	elfHeaderSize  = 64
	sectionSize    = 64
	segmentSize    = 56
	symbolSize     = 24
	relSize        = 16
	relaSize       = 24
	machineCUDA    = 190
	typeRel        = 1
	firstReserved  = 0xff00 // section indexes from here up have special meanings
	extendedIndex  = 0xffff
	shtNull        = 0
	shtSymtab      = 2
	shtStrtab      = 3
	shtRela        = 4
	shtNobits      = 8
	shtRel         = 9
	shtGlobal      = 0x70000007
	shtLocal       = 0x70000009
	shtShared      = 0x7000000a
	shtReserved    = 0x70000015
	shtCompat      = 0x70000086
	compatSpecific = 9 // the attribute that marks an "a" architecture
)

// placement says where an ELF file was found. A host object may hold fatbins,
// so refusing one inside a fatbin bounds the recursion.
type placement bool

const (
	anywhere placement = false
	inFatbin placement = true
)

type section struct {
	name       []byte // cut short, for comparing with short ones and for errors
	fromName   []byte // the string table from the name on
	kind, link uint32
	info       uint32
	entrySize  uint64
	data       []byte
}

func checkELF(data []byte, place placement) (Kind, string, error) {
	kind := Cubin
	if len(data) >= 20 && le.Uint16(data[18:]) != machineCUDA {
		kind = Object
	}
	header, err := span(data, 0, elfHeaderSize, "the ELF header")
	switch {
	case err != nil:
		return kind, "", err
	case header[4] != 2 || header[5] != 1:
		return kind, "", errors.New("it is not 64-bit little-endian ELF")
	case kind == Object && place == inFatbin:
		return kind, "", errors.New("it holds host code")
	case kind == Object && le.Uint16(header[16:]) != typeRel:
		return kind, "", errors.New("it is a host program or shared library, not the output of nvcc -c")
	}
	sections, err := readSections(data, kind)
	if err == nil {
		err = checkSegments(data)
	}
	for i := 0; i < len(sections) && err == nil; i++ {
		if err = checkSection(sections[i], sections); err != nil {
			err = fmt.Errorf("section %q: %w", sections[i].name, err)
		}
	}
	if err != nil || kind == Object {
		return kind, "", err
	}
	return kind, cubinArch(header, sections), nil
}

func checkSegments(data []byte) error {
	count := uint64(le.Uint16(data[56:]))
	if count == 0 {
		return nil
	}
	if size := le.Uint16(data[54:]); size != segmentSize {
		return fmt.Errorf("its program headers claim %d bytes each", size)
	}
	table, err := span(data, le.Uint64(data[32:]), count*segmentSize, "the program header table")
	for ; err == nil && len(table) > 0; table = table[segmentSize:] {
		_, err = span(data, le.Uint64(table[8:]), le.Uint64(table[32:]), "a segment")
	}
	return err
}

func readSections(data []byte, kind Kind) ([]section, error) {
	if size := le.Uint16(data[58:]); size != sectionSize {
		return nil, fmt.Errorf("its section headers claim %d bytes each", size)
	}
	offset := le.Uint64(data[40:])
	first, err := span(data, offset, sectionSize, "the section table")
	if err != nil {
		return nil, err
	}
	// Values too large for the ELF header are kept in the first section header.
	count, names := uint64(le.Uint16(data[60:])), uint32(le.Uint16(data[62:]))
	if count == 0 {
		count = uint64(le.Uint32(first[32:]))
	}
	if names == extendedIndex {
		names = le.Uint32(first[40:])
	}
	table, err := span(data, offset, count*sectionSize, "the section table")
	if err != nil {
		return nil, err
	}
	sections := make([]section, count)
	for i := range sections {
		entry, s := table[i*sectionSize:], &sections[i]
		s.kind, s.link, s.info, s.entrySize = le.Uint32(entry[4:]), le.Uint32(entry[40:]), le.Uint32(entry[44:]), le.Uint64(entry[56:])
		if !inFile(s.kind, kind) {
			continue
		}
		if s.data, err = span(data, le.Uint64(entry[24:]), le.Uint64(entry[32:]), "a section"); err != nil {
			return nil, err
		}
	}
	text, err := stringTable(sections, names)
	if err != nil {
		return nil, err
	}
	for i := range sections {
		at := le.Uint32(table[i*sectionSize:])
		if uint64(at) >= uint64(len(text)) {
			return nil, fmt.Errorf("the name of section %d lies outside its string table", i)
		}
		name := text[at:]
		sections[i].fromName = name
		sections[i].name, _, _ = bytes.Cut(name[:min(len(name), 80)], []byte{0})
	}
	return sections, nil
}

// inFile reports whether a section's size counts bytes of the file.
func inFile(sectionType uint32, kind Kind) bool {
	switch sectionType {
	case shtNull, shtNobits:
		return false
	case shtGlobal, shtLocal, shtShared, shtReserved:
		return kind != Cubin
	}
	return true
}

func stringTable(sections []section, index uint32) ([]byte, error) {
	if uint64(index) >= uint64(len(sections)) || sections[index].kind != shtStrtab {
		return nil, fmt.Errorf("section %d is named as a string table and is none", index)
	}
	text := sections[index].data
	if len(text) == 0 || text[len(text)-1] != 0 {
		return nil, fmt.Errorf("string table %d is not terminated", index)
	}
	return text, nil
}

func checkSection(s section, all []section) error {
	if uint64(s.link) >= uint64(len(all)) {
		return fmt.Errorf("it links to section %d of %d", s.link, len(all))
	}
	switch s.kind {
	case shtSymtab:
		return checkSymbols(s, all)
	case shtRel:
		return checkRelocations(s, all, relSize)
	case shtRela:
		return checkRelocations(s, all, relaSize)
	}
	return checkEmbedded(s.name, s.data)
}

func checkEntries(s section, size int) error {
	if s.entrySize != uint64(size) || len(s.data)%size != 0 {
		return fmt.Errorf("it is not made of %d-byte entries", size)
	}
	return nil
}

func checkSymbols(s section, all []section) error {
	text, err := stringTable(all, s.link)
	if err == nil {
		err = checkEntries(s, symbolSize)
	}
	if err != nil {
		return err
	}
	for rest := s.data; len(rest) > 0; rest = rest[symbolSize:] {
		if uint64(le.Uint32(rest)) >= uint64(len(text)) {
			return errors.New("a symbol's name lies outside its string table")
		}
		if index := int(le.Uint16(rest[6:])); index >= len(all) && index < firstReserved {
			return fmt.Errorf("a symbol is in section %d of %d", index, len(all))
		}
	}
	return nil
}

func checkRelocations(s section, all []section, size int) error {
	if err := checkEntries(s, size); err != nil {
		return err
	}
	if all[s.link].kind != shtSymtab || uint64(s.info) >= uint64(len(all)) {
		return errors.New("it names no symbol table or no section to relocate")
	}
	symbols := uint64(len(all[s.link].data) / symbolSize)
	for rest := s.data; len(rest) > 0; rest = rest[size:] {
		if index := le.Uint64(rest[8:]) >> 32; index >= symbols {
			return fmt.Errorf("a relocation uses symbol %d of %d", index, symbols)
		}
	}
	return nil
}

// cubinArch reads the architecture, whose place depends on the ABI version.
func cubinArch(header []byte, sections []section) string {
	flags := le.Uint32(header[48:])
	if header[8] < 8 {
		return archName(flags&0xff, flags&0x800 != 0)
	}
	specific := flags&0x8 != 0
	for _, s := range sections {
		if s.kind == shtCompat && len(s.data) >= 4 && s.data[1] == compatSpecific {
			specific = s.data[2] != 0
		}
	}
	return archName(flags>>8&0xff, specific)
}
