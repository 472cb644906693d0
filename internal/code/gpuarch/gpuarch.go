// Package gpuarch reads, orders and matches the names of GPU architectures.
package gpuarch

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Arch is what code is compiled for.
type Arch struct {
	PTX    bool   // "compute_" and not "sm_"
	SM     int    // 90 for compute capability 9.0
	Suffix string // "a" for that GPU alone, "f" for its family, or nothing
}

// Parse reads a name such as sm_90, sm_90a or compute_90.
func Parse(name string) (Arch, error) {
	kind, rest, _ := strings.Cut(name, "_")
	digits := strings.TrimRight(rest, "af")
	sm, _ := strconv.Atoi(digits)
	a := Arch{kind == "compute", sm, rest[len(digits):]}
	if sm < 10 || sm > 9999 || len(a.Suffix) > 1 || a.String() != name {
		return Arch{}, fmt.Errorf("%q is not an architecture; write it like sm_90, sm_90a or compute_90", name)
	}
	return a, nil
}

func (a Arch) String() string {
	if a.PTX {
		return "compute_" + strconv.Itoa(a.SM) + a.Suffix
	}
	return "sm_" + strconv.Itoa(a.SM) + a.Suffix
}

// AsPTX returns the virtual architecture that matches a, or for false the real one.
func (a Arch) AsPTX(ptx bool) Arch {
	a.PTX = ptx
	return a
}

// Compare puts the architecture that a GPU should prefer last: machine code after
// PTX, then the newer, then the more specific.
func (a Arch) Compare(b Arch) int {
	if a.PTX != b.PTX {
		if a.PTX {
			return -1
		}
		return 1
	}
	suffixes := []string{"", "f", "a"}
	return cmp.Or(cmp.Compare(a.SM, b.SM), cmp.Compare(slices.Index(suffixes, a.Suffix), slices.Index(suffixes, b.Suffix)))
}

// RunsOn reports whether the driver can load code for a on a GPU with that SM number.
func (a Arch) RunsOn(sm int) bool {
	switch {
	case a.Suffix == "a":
		return a.SM == sm
	case a.PTX && a.Suffix == "":
		return a.SM <= sm
	}
	return a.SM <= sm && a.SM/10 == sm/10
}

// LinksInto reports whether machine code for a is good in a program for target.
func (a Arch) LinksInto(target Arch) bool {
	return a.AsPTX(false).RunsOn(target.SM) && (a.Suffix != "a" || target.Suffix == "a")
}
