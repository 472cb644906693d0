package testenv

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// CPUTime returns the processor time that this Linux process has used, to 10 ms.
func CPUTime(t testing.TB) time.Duration {
	t.Helper()
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		Unsupported(t, "%v", err)
	}
	var used time.Duration
	// The user and system times are the 12th and 13th fields after the program's name.
	for _, field := range strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[11:13] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			t.Fatal(err)
		}
		used += time.Duration(ticks) * 10 * time.Millisecond
	}
	return used
}
