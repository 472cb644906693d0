package objfile

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	fatbinHeaderSize = 16
	fatbinEntrySize  = 48 // the fields that every revision of an entry has
	fatbinPTX        = 1
	fatbinELF        = 2
	fatbinCompressed = 0xf000 // one flag for each method
)

// checkEmbedded checks a section in which nvcc keeps device code.
func checkEmbedded(name, data []byte) error {
	switch string(name) {
	case ".nv_fatbin", "__nv_relfatbin", ".nv_fatb", "__nv_rel": // COFF cuts names at 8 bytes
		return checkFatbins(data)
	}
	return nil
}

// checkFatbins checks one fatbin or several, with zeros between and after them.
func checkFatbins(data []byte) error {
	for len(data) > 0 {
		header, err := span(data, 0, fatbinHeaderSize, "the fatbin header")
		if err != nil {
			return err
		}
		headerSize := uint64(le.Uint16(header[6:]))
		if !hasMagic(header, fatbinMagic) || le.Uint16(header[4:]) != 1 || headerSize < fatbinHeaderSize {
			return errors.New("a fatbin header is not one of version 1")
		}
		entries, err := span(data, headerSize, le.Uint64(header[8:]), "the fatbin's body")
		if err != nil {
			return err
		}
		data = bytes.TrimLeft(data[int(headerSize)+len(entries):], "\x00")
		for i := 0; len(entries) > 0; i++ {
			if entries, err = checkFatbinEntry(entries); err != nil {
				return fmt.Errorf("fatbin entry %d: %w", i, err)
			}
		}
	}
	return nil
}

// checkFatbinEntry checks the entry that data starts with and returns the rest.
func checkFatbinEntry(data []byte) ([]byte, error) {
	if _, err := span(data, 0, fatbinEntrySize, "its header"); err != nil {
		return nil, err
	}
	headerSize := uint64(le.Uint32(data[4:]))
	if headerSize < fatbinEntrySize {
		return nil, fmt.Errorf("its header claims %d bytes", headerSize)
	}
	payload, err := span(data, headerSize, le.Uint64(data[8:]), "its code")
	if err != nil {
		return nil, err
	}
	header, rest := data[:headerSize], data[int(headerSize)+len(payload):]
	if _, err := span(header, uint64(le.Uint32(header[32:])), uint64(le.Uint32(header[36:])), "its name"); err != nil {
		return nil, err
	}
	if at := uint64(le.Uint32(header[20:])); at != 0 {
		place, err := span(header, at, 8, "the place of its options")
		if err == nil {
			_, err = span(header, uint64(le.Uint32(place)), uint64(le.Uint32(place[4:])), "its option text")
		}
		if err != nil {
			return nil, err
		}
	}
	switch kind := le.Uint16(header); {
	case le.Uint64(header[40:])&fatbinCompressed != 0:
		_, err = span(payload, 0, uint64(le.Uint32(header[16:])), "its compressed code")
	case kind == fatbinELF:
		_, _, err = checkELF(payload, inFatbin)
	case kind == fatbinPTX && bytes.IndexByte(payload, 0) < 0:
		err = errors.New("its PTX is not terminated")
	}
	return rest, err
}
