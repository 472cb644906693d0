package loader

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A Version is a release number: 13.0 for CUDA, 13.2.51 for a part of a toolkit,
// 580.65.06 for a driver. The zero Version means unknown.
type Version struct {
	Major, Minor, Patch int
}

// IsZero reports whether the version is unknown.
func (v Version) IsZero() bool { return v == Version{} }

// Compare returns -1, 0 or +1 as v is older than, equal to or newer than w.
func (v Version) Compare(w Version) int {
	return cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor), cmp.Compare(v.Patch, w.Patch))
}

// AtLeast reports whether v is major.minor or newer.
func (v Version) AtLeast(major, minor int) bool { return v.Compare(Version{major, minor, 0}) >= 0 }

// String returns the version as NVIDIA writes it, without a Patch of zero, or "unknown".
func (v Version) String() string {
	if v.IsZero() {
		return "unknown"
	}
	part := ".%d"
	if v.isDriverRelease() {
		part = ".%02d"
	}
	text := fmt.Sprintf("%d"+part, v.Major, v.Minor)
	if v.Patch != 0 {
		text += fmt.Sprintf(part, v.Patch)
	}
	return text
}

// isDriverRelease tells drivers from toolkits (13) and from tools numbered by year.
func (v Version) isDriverRelease() bool { return v.Major >= 100 && v.Major < 2000 }

// sameRelease reports whether two versions share major and minor, or either is unknown.
func sameRelease(v, w Version) bool {
	return v.IsZero() || w.IsZero() || v.Major == w.Major && v.Minor == w.Minor
}

// ParseVersion reads the first three numbers of text such as "13.2.51.post1".
// With fewer than two the result is zero: a lone number is a library's ABI.
func ParseVersion(text string) Version {
	var numbers [3]int
	count := 0
	for field := range strings.SplitSeq(text, ".") {
		n, err := strconv.ParseUint(field, 10, 31)
		if err != nil || count == len(numbers) {
			break
		}
		numbers[count] = int(n)
		count++
	}
	if count < 2 {
		return Version{}
	}
	return Version{numbers[0], numbers[1], numbers[2]}
}
