package bulk

// stream copies a whole number of rounds to dst, which starts a cache line.
//
//go:noescape
func stream(dst, src []byte)
