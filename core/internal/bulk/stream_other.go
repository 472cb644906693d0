//go:build !amd64

package bulk

func stream(dst, src []byte) { copy(dst, src) }
