package objfile

import "errors"

// CheckBitcode finds LLVM bitcode that is cut short, which some compilers meet by
// ending the process. It follows the lengths of the outermost blocks, and wants
// the string table that follows a module of version 2.
func CheckBitcode(data []byte) error {
	const (
		enterBlock                = 1
		moduleBlock, stringsBlock = 8, 23
		// A module opens with its version: an unabbreviated record 1 of one field.
		version2, versionBits = 3 | 1<<3 | 1<<9 | 2<<15, 21
	)
	if hasMagic(data, wrappedBitcodeMagic) {
		wrapper, err := span(data, 0, 16, "the wrapper")
		if err == nil {
			data, err = span(data, uint64(le.Uint32(wrapper[8:])), uint64(le.Uint32(wrapper[12:])), "the bitcode")
		}
		if err != nil {
			return err
		}
	}
	var whole bool
	for at := uint64(len(bitcodeMagic)); at+8 <= uint64(len(data)) && data[at]&3 == enterBlock; {
		size := 4 * uint64(le.Uint32(data[at+4:]))
		block, err := span(data, at+8, size, "a block")
		if err != nil {
			return err
		}
		switch le.Uint32(data[at:]) >> 2 & 0xff {
		case moduleBlock:
			whole = size > 0 && le.Uint32(block)%(1<<versionBits) != version2
		case stringsBlock:
			whole = true
		}
		at += 8 + size
	}
	if !whole {
		return errors.New("its module or its string table is missing")
	}
	return nil
}
