package standin

import (
	"fmt"
	"strings"
)

// PTX returns a module for sm_75 that has the given declarations, from [Entry]
// and [Global]. The stand-in also reads what a compiler writes.
func PTX(declarations ...string) []byte {
	return []byte(".version 8.0\n.target sm_75\n.address_size 64\n" + strings.Join(declarations, ""))
}

// Entry declares a kernel with parameters of the given sizes in bytes. Each is
// aligned to the largest power of two, up to 16, that divides its size.
func Entry(name string, sizes ...int) string {
	params := make([]string, len(sizes))
	for i, size := range sizes {
		params[i] = fmt.Sprintf(".param .align %d .b8 p%d[%d]", min(size&-size, 16), i, size)
	}
	return fmt.Sprintf(".visible .entry %s(%s)\n{\n\tret;\n}\n", name, strings.Join(params, ", "))
}

// Global declares a variable of size bytes, which starts as zeros.
func Global(name string, size int) string {
	return fmt.Sprintf(".visible .global .align 16 .b8 %s[%d];\n", name, size)
}
