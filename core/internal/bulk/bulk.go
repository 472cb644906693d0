// Package bulk copies large blocks of memory that will not be read again soon.
package bulk

import "unsafe"

const (
	line  = 64       // a cache line, which a streaming store should fill whole
	round = 4 * 4096 // what stream copies in one pass of its loop
)

// Copy is the built-in copy for slices that do not overlap. Where the processor
// allows, it writes past the cache, which saves reading the destination first.
func Copy(dst, src []byte) {
	n := min(len(dst), len(src))
	head := min(n, int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst)))%line))
	end := head + (n-head)/round*round
	copy(dst[:head], src)
	stream(dst[head:end], src[head:end])
	copy(dst[end:n], src[end:])
}
