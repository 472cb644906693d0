//go:build !linux && !windows

package cthread

// There is no CUDA on these systems, so no callback or context to tell apart.
func id() int64 { return 1 }
