package objfile

import "bytes"

// COFF is the format of object files on Windows. Its "big object" variant has
// a longer header and longer symbols.
const (
	coffMagic         = "\x64\x86" // the machine, x86-64
	bigCOFFMagic      = "\x00\x00\xff\xff\x02\x00\x64\x86"
	coffSectionSize   = 40
	coffRelocSize     = 10
	coffUninitialised = 0x80
)

func isCOFF(data []byte) bool {
	return hasMagic(data, coffMagic) || hasMagic(data, bigCOFFMagic)
}

func checkCOFF(data []byte) error {
	big := hasMagic(data, bigCOFFMagic)
	tableAt, symbolSize := uint64(20), uint64(18)
	if big {
		tableAt, symbolSize = 56, 20
	}
	header, err := span(data, 0, tableAt, "the COFF header")
	if err != nil {
		return err
	}
	sections, symbols := uint64(le.Uint16(header[2:])), header[8:]
	if big {
		sections, symbols = uint64(le.Uint32(header[44:])), header[48:]
	} else {
		tableAt += uint64(le.Uint16(header[16:]))
	}
	table, err := span(data, tableAt, sections*coffSectionSize, "the section table")
	for ; err == nil && len(table) > 0; table = table[coffSectionSize:] {
		err = checkCOFFSection(data, table)
	}
	if err != nil {
		return err
	}
	// The string table follows the symbols and starts with its own size.
	stringsAt := uint64(le.Uint32(symbols)) + uint64(le.Uint32(symbols[4:]))*symbolSize
	if stringsAt == 0 {
		return nil
	}
	size, err := span(data, stringsAt, 4, "the string table")
	if err == nil {
		_, err = span(data, stringsAt, uint64(le.Uint32(size)), "the string table")
	}
	return err
}

func checkCOFFSection(data, entry []byte) error {
	if le.Uint32(entry[36:])&coffUninitialised != 0 {
		return nil
	}
	body, err := span(data, uint64(le.Uint32(entry[20:])), uint64(le.Uint32(entry[16:])), "a section")
	if err == nil {
		_, err = span(data, uint64(le.Uint32(entry[24:])), uint64(le.Uint16(entry[32:]))*coffRelocSize, "a relocation table")
	}
	if err != nil {
		return err
	}
	return checkEmbedded(bytes.TrimRight(entry[:8], "\x00"), body)
}
