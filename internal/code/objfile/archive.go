package objfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const memberHeaderSize = 60

func checkArchive(data []byte) error {
	var index, longNames []byte
	members := map[uint32]bool{} // by offset
	for at := uint64(len(archiveMagic)); at < uint64(len(data)); {
		header, err := span(data, at, memberHeaderSize, "a member's header")
		if err != nil {
			return err
		}
		name := strings.TrimRight(string(header[:16]), " ")
		size, err := strconv.ParseUint(strings.TrimRight(string(header[48:58]), " "), 10, 63)
		if err != nil || string(header[58:]) != "`\n" {
			return fmt.Errorf("the member header at offset %d is damaged", at)
		}
		member, err := span(data, at+memberHeaderSize, size, "a member")
		if err != nil {
			return err
		}
		switch name {
		case "/":
			if index == nil { // a second index is Microsoft's, with the same content
				index = member
			}
		case "//":
			longNames = member
		case "/SYM64/":
		default:
			members[uint32(at)] = true
			if err := checkMember(name, member, longNames); err != nil {
				return fmt.Errorf("member %q: %w", name, err)
			}
		}
		at += memberHeaderSize + size + size%2
	}
	if len(members) == 0 {
		return errors.New("it has no members")
	}
	return checkIndex(index, members)
}

func checkMember(name string, data, longNames []byte) (err error) {
	if digits, ok := strings.CutPrefix(name, "/"); ok {
		if at, err := strconv.Atoi(digits); err == nil && (at < 0 || at >= len(longNames)) {
			return errors.New("its name lies outside the table of long names")
		}
	}
	switch {
	case hasMagic(data, elfMagic):
		_, _, err = checkELF(data, anywhere)
	case hasMagic(data, fatbinMagic):
		err = checkFatbins(data)
	case isCOFF(data):
		err = checkCOFF(data)
	}
	return err
}

// checkIndex finds an archive that was cut between two members, by the symbols
// that are left pointing at nothing.
func checkIndex(index []byte, members map[uint32]bool) error {
	if len(index) < 4 {
		return nil
	}
	offsets, err := span(index, 4, 4*uint64(binary.BigEndian.Uint32(index)), "the symbol index")
	for ; len(offsets) > 0; offsets = offsets[4:] {
		if at := binary.BigEndian.Uint32(offsets); !members[at] {
			return fmt.Errorf("its symbol index names a member at offset %d, where there is none", at)
		}
	}
	return err
}
