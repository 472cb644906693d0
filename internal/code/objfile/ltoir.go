package objfile

import "errors"

const (
	ltoirHeaderSize = 24
	ltoirTagArch    = 1    // ten times the SM number
	ltoirTagVariant = 0x20 // 1 for an "a" architecture
	ltoirWideValue  = 0xffff
)

// checkLTOIR checks the container of LTO-IR: a header, a list of tagged values,
// a block of longer values, and then the module. The module is opaque and has
// no stated length; the linker is given the length, and reports a cut there.
func checkLTOIR(data []byte) (arch string, err error) {
	header, err := span(data, 0, ltoirHeaderSize, "the header")
	if err != nil {
		return "", err
	}
	tagsAt, blockAt, moduleAt := uint64(le.Uint16(header[12:])), uint64(le.Uint32(header[16:])), uint64(le.Uint32(header[20:]))
	if tagsAt < ltoirHeaderSize || blockAt < tagsAt || moduleAt < blockAt {
		return "", errors.New("the offsets in its header are out of order")
	}
	if _, err := span(data, moduleAt, 4, "the module"); err != nil {
		return "", err
	}
	var sm uint32
	var specific bool
	for tags := data[tagsAt:blockAt]; len(tags) >= 4; {
		tag, value := le.Uint16(tags), uint32(le.Uint16(tags[2:]))
		tags = tags[4:]
		if value == ltoirWideValue && len(tags) >= 4 {
			value, tags = le.Uint32(tags), tags[4:]
		}
		switch tag {
		case 0:
			return archName(sm, specific), nil
		case ltoirTagArch:
			sm = value / 10
		case ltoirTagVariant:
			specific = value == 1
		}
	}
	return "", errors.New("its list of options has no end")
}
