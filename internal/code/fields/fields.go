// Package fields stores a list of byte strings as one, each after its length as
// a varint. Stored object code and cache entries are made of such lists.
package fields

import "encoding/binary"

// Append adds fields to the list in out.
func Append[T string | []byte](out []byte, fields ...T) []byte {
	for _, field := range fields {
		out = append(binary.AppendUvarint(out, uint64(len(field))), field...)
	}
	return out
}

// Cut returns the first field of a list and what follows it. It reports false if
// the list is empty or the field runs past its end.
func Cut(list []byte) (field, rest []byte, ok bool) {
	size, n := binary.Uvarint(list)
	if n <= 0 || size > uint64(len(list)-n) {
		return nil, nil, false
	}
	return list[n : n+int(size)], list[n+int(size):], true
}

// Split returns all the fields of a list, or false if the last runs past its end.
func Split(list []byte) (fields [][]byte, ok bool) {
	for len(list) > 0 {
		var field []byte
		if field, list, ok = Cut(list); !ok {
			return nil, false
		}
		fields = append(fields, field)
	}
	return fields, true
}
