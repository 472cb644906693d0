package core

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/purecuda/purecuda/internal/code/objfile"
)

// Format is the kind of an [ObjectCode]. The zero Format is none of them.
type Format uint8

// The formats of object code. [Load] takes the cubin, PTX and fatbin formats;
// the others must be linked first.
const (
	Cubin   = Format(objfile.Cubin)   // machine code for one architecture
	PTX     = Format(objfile.PTX)     // assembly text, which the driver compiles when it is loaded
	LTOIR   = Format(objfile.LTOIR)   // input to link-time optimisation
	Fatbin  = Format(objfile.Fatbin)  // a bundle of the above for several architectures
	Object  = Format(objfile.Object)  // a host object file that holds device code
	Archive = Format(objfile.Archive) // a static library of host object files
)

// String returns the format's name in lower case, such as "cubin".
func (f Format) String() string { return objfile.Kind(f).String() }

// MarshalText returns the format's name. The zero Format is empty text.
func (f Format) MarshalText() ([]byte, error) {
	if f > Archive {
		return nil, fmt.Errorf("%v is not a format of object code", f)
	}
	if f == 0 {
		return nil, nil
	}
	return []byte(f.String()), nil
}

// UnmarshalText sets f from its name, in any case.
func (f *Format) UnmarshalText(text []byte) error {
	if f == nil {
		return errors.New("cannot unmarshal into a nil *Format")
	}
	for format := range Archive + 1 {
		if name, _ := format.MarshalText(); bytes.EqualFold(text, name) {
			*f = format
			return nil
		}
	}
	return fmt.Errorf("unknown format %q: the formats are cubin, ptx, ltoir, fatbin, object and archive", text)
}

// ErrInvalidCode is matched by the error for bytes that are empty, cut short,
// malformed or in no known [Format].
var ErrInvalidCode = errors.New("invalid object code")

// ObjectCode is compiled GPU code. It is plain data: immutable, safe to share,
// tied to no device, and never closed. [Load] makes its kernels runnable.
//
// A nil or zero ObjectCode is empty, and nothing accepts it.
type ObjectCode struct {
	data    []byte // followed, within its capacity, by zeros
	format  Format
	arch    string
	name    string
	symbols map[string]string
	types   map[string][]ParamType // by symbol; nil or not empty
}

// NewObjectCode recognises the format of data and returns a copy of it as
// object code. It needs no GPU and no NVIDIA library.
//
// The driver and the linkers follow the offsets inside an image without knowing
// its length, so the structure is checked here; a failure matches
// [ErrInvalidCode]. The instructions are not checked: object code is a program,
// and should come from a source you would run.
func NewObjectCode(data []byte) (*ObjectCode, error) {
	file, err := objfile.Inspect(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidCode, err)
	}
	// Rounding up terminates PTX, and a block of this size is 16-byte aligned.
	block := make([]byte, (len(file.Data)+64)&^63)
	return &ObjectCode{data: block[:copy(block, file.Data)], format: Format(file.Kind), arch: file.Arch}, nil
}

// ReadObjectCode is [NewObjectCode] for the contents of a file, with the path
// as the name. The file's extension plays no part.
func ReadObjectCode(path string) (*ObjectCode, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	code, err := NewObjectCode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	code.name = path
	return code, nil
}

// value returns a copy of *c, or the zero value for nil.
func (c *ObjectCode) value() ObjectCode {
	if c == nil {
		return ObjectCode{}
	}
	return *c
}

// Bytes returns a copy of the code, as it would be in a file. PTX has no
// terminating NUL.
func (c *ObjectCode) Bytes() []byte { return bytes.Clone(c.value().data) }

// Format returns the format of the code.
func (c *ObjectCode) Format() Format { return c.value().format }

// Name returns the name that logs and errors use for the code. It may be empty.
func (c *ObjectCode) Name() string { return c.value().name }

// Arch returns the architecture that a cubin, PTX or LTO-IR was compiled for,
// such as "sm_90" or "sm_90a". Only PTX shows the "f" of a family architecture.
// It reports false for the formats that can hold several.
func (c *ObjectCode) Arch() (arch string, ok bool) {
	arch = c.value().arch
	return arch, arch != ""
}

// Symbols returns a copy of the map from names in the source, such as
// "scale<float>", to the mangled names in the code. A [Library] loaded from the
// code finds kernels and variables by either.
func (c *ObjectCode) Symbols() map[string]string { return maps.Clone(c.value().symbols) }

// WithName returns the same code under another name.
func (c *ObjectCode) WithName(name string) *ObjectCode {
	code := c.value()
	code.name = name
	return &code
}

// WithSymbols returns the same code with a copy of symbols in place of its
// [ObjectCode.Symbols].
func (c *ObjectCode) WithSymbols(symbols map[string]string) *ObjectCode {
	code := c.value()
	code.symbols = nil
	if len(symbols) > 0 {
		code.symbols = maps.Clone(symbols)
	}
	return &code
}

// String describes the code, as in `cubin "saxpy.cu" for sm_90`.
func (c *ObjectCode) String() string {
	code := c.value()
	if code.format == 0 {
		return "empty object code"
	}
	var text strings.Builder
	text.WriteString(code.format.String())
	if code.name != "" {
		fmt.Fprintf(&text, " %q", code.name)
	}
	if code.arch != "" {
		text.WriteString(" for " + code.arch)
	}
	return text.String()
}

// image returns what the driver is given: the code, aligned and followed by a
// NUL. It is nil for empty code, and must never be modified.
func (c *ObjectCode) image() []byte {
	data := c.value().data
	if data == nil {
		return nil
	}
	return data[:len(data)+1]
}

// symbol returns the mangled name of a name expression, or else name itself.
func (c *ObjectCode) symbol(name string) string {
	if mangled, ok := c.value().symbols[name]; ok {
		return mangled
	}
	return name
}
