//go:build !purecuda_noasm

package cthread

// id returns what pthread_self does. In a sandbox, a system call costs as much as a launch.
func id() int64
