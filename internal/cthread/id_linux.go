//go:build !amd64 || purecuda_noasm

package cthread

import "syscall"

func id() int64 { return int64(syscall.Gettid()) }
