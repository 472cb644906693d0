package core

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/purecuda/purecuda/internal/code/fields"
)

// The stored form is the magic, a version byte, a list of fields, and a CRC-32 of
// all that. The fields are the name, the code, and then source and mangled names
// in pairs. Code with parameter types is version 2, which has them as one more
// field before the others.
const (
	storedCodeMagic    = "purecuda code\x00"
	storedWithoutTypes = 1
	storedWithTypes    = 2
)

// MarshalBinary returns the code with its name, symbols and parameter types, in a
// versioned and checksummed form that later releases will read. Equal code gives
// equal bytes.
func (c *ObjectCode) MarshalBinary() ([]byte, error) {
	code := c.value()
	if code.format == 0 {
		return nil, fmt.Errorf("%w: it is empty", ErrInvalidCode)
	}
	out := []byte(storedCodeMagic)
	if code.types == nil {
		out = append(out, storedWithoutTypes)
	} else {
		out = fields.Append(append(out, storedWithTypes), marshalTypes(code.types))
	}
	out = fields.Append(fields.Append(out, code.name), code.data)
	for _, name := range slices.Sorted(maps.Keys(code.symbols)) {
		out = fields.Append(out, name, code.symbols[name])
	}
	return binary.LittleEndian.AppendUint32(out, crc32.ChecksumIEEE(out)), nil
}

// UnmarshalBinary fills a zero ObjectCode from what [ObjectCode.MarshalBinary]
// returned, with the checks of [NewObjectCode]. It refuses a receiver that
// already holds code, which others may be relying on.
func (c *ObjectCode) UnmarshalBinary(data []byte) error {
	if c == nil || c.format != 0 {
		return errors.New("object code is immutable: unmarshal into a new, zero ObjectCode")
	}
	list, types, err := storedFields(data)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidCode, err)
	}
	code, err := NewObjectCode(list[1])
	if err != nil {
		return err
	}
	symbols := map[string]string{}
	for pair := range slices.Chunk(list[2:], 2) {
		symbols[string(pair[0])] = string(pair[1])
	}
	*c = *code.WithName(string(list[0])).WithSymbols(symbols).WithParamTypes(types)
	return nil
}

// storedFields returns the types, and the other fields: an even number, at least two.
func storedFields(data []byte) (list [][]byte, types map[string][]ParamType, err error) {
	const start = len(storedCodeMagic) + 1
	end := len(data) - crc32.Size
	switch {
	case end < start || string(data[:start-1]) != storedCodeMagic:
		return nil, nil, errors.New("it did not come from ObjectCode.MarshalBinary")
	case data[start-1] != storedWithoutTypes && data[start-1] != storedWithTypes:
		return nil, nil, fmt.Errorf("it is stored in version %d of the format, and this release reads up to version %d", data[start-1], storedWithTypes)
	case crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]):
		return nil, nil, errors.New("it is cut short or damaged: its checksum is wrong")
	}
	list, ok := fields.Split(data[start:end])
	if !ok {
		return nil, nil, errors.New("a field runs past its end")
	}
	if data[start-1] == storedWithTypes && len(list) > 0 {
		if types, ok = unmarshalTypes(list[0]); !ok {
			return nil, nil, errors.New("its parameter types are malformed")
		}
		list = list[1:]
	}
	if len(list) < 2 || len(list)%2 != 0 {
		return nil, nil, errors.New("a field is missing")
	}
	return list, types, nil
}

// A stored parameter is a byte of these flags, its Size as a varint, and its Name.
const (
	storedPointer = 1 << iota
	storedConst
)

// marshalTypes returns a list with two fields for each kernel: its symbol, and
// the list of its parameters.
func marshalTypes(types map[string][]ParamType) (out []byte) {
	for _, symbol := range slices.Sorted(maps.Keys(types)) {
		var params []byte
		for _, t := range types[symbol] {
			var flags byte
			if t.Pointer {
				flags |= storedPointer
			}
			if t.Const {
				flags |= storedConst
			}
			params = fields.Append(params, append(binary.AppendVarint([]byte{flags}, int64(t.Size)), t.Name...))
		}
		out = fields.Append(out, []byte(symbol), params)
	}
	return out
}

func unmarshalTypes(data []byte) (types map[string][]ParamType, ok bool) {
	list, ok := fields.Split(data)
	if !ok || len(list)%2 != 0 {
		return nil, false
	}
	types = map[string][]ParamType{}
	for kernel := range slices.Chunk(list, 2) {
		params, ok := fields.Split(kernel[1])
		if !ok {
			return nil, false
		}
		symbol := string(kernel[0])
		for _, p := range params {
			size, n := binary.Varint(p[min(len(p), 1):])
			if n <= 0 {
				return nil, false
			}
			types[symbol] = append(types[symbol], ParamType{string(p[1+n:]), p[0]&storedPointer != 0, p[0]&storedConst != 0, int(size)})
		}
	}
	return types, true
}
