package objfile

import "bytes"

// A kernel's ".nv.info" section is a list of records: a format, an attribute and
// 16 bits, which in the sized format count the bytes that follow.
const (
	recordSize     = 4
	formatSized    = 4
	attrParam      = 0x17
	attrLargeParam = 0x45 // takes its place where the parameters pass 4 KiB
	attrParamBytes = 0x19 // of them all; absent if there are none
)

// ParamCount returns the number of parameters of a cubin's kernel. It reports
// false for other formats, and if the cubin does not say so in a known way.
func ParamCount(data []byte, kernel string) (count int, ok bool) {
	if !hasMagic(data, elfMagic) || len(data) < elfHeaderSize {
		return 0, false
	}
	sections, err := readSections(data, Cubin)
	if err != nil {
		return 0, false
	}
	name := []byte(".nv.info." + kernel + "\x00")
	for _, s := range sections {
		if bytes.HasPrefix(s.fromName, name) {
			return countParams(s.data)
		}
	}
	return 0, false
}

func countParams(records []byte) (count int, ok bool) {
	hasAny := false
	for len(records) >= recordSize {
		size := recordSize
		if records[0] == formatSized {
			size += int(le.Uint16(records[2:]))
		}
		if size > len(records) {
			break
		}
		switch records[1] {
		case attrParam, attrLargeParam:
			count++
		case attrParamBytes:
			hasAny = true
		}
		records = records[size:]
	}
	return count, len(records) == 0 && hasAny == (count > 0)
}
