package cthread

import "syscall"

func id() int64 { return int64(syscall.Gettid()) }
