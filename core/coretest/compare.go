package coretest

import (
	"fmt"
	"math/cmplx"
	"strings"
	"testing"

	"github.com/purecuda/purecuda/core"
)

// Equal fails the test, which goes on, unless the buffer has exactly the elements of
// want. As with ==, NaN equals nothing; see [Near].
func Equal[T comparable](t testing.TB, stream *core.Stream, got *core.Buffer[T], want []T) {
	t.Helper()
	compare(t, Download(t, stream, got), want, "", func(got, want T) bool { return got == want })
}

// Inexact is the element types whose arithmetic rounds.
type Inexact interface {
	float32 | float64 | complex64 | complex128 | core.SmallFloat
}

// Near is [Equal] within a tolerance, which is relative for large values and absolute
// for small ones: |got − want| ≤ tolerance × max(1, |want|). An infinity is near only
// itself, and NaN only NaN.
func Near[T Inexact](t testing.TB, stream *core.Stream, got *core.Buffer[T], want []T, tolerance float64) {
	t.Helper()
	compare(t, Download(t, stream, got), want, fmt.Sprint(" by more than ", tolerance), func(got, want T) bool {
		g, w := widen(got), widen(want)
		switch {
		case cmplx.IsNaN(w):
			return cmplx.IsNaN(g)
		case cmplx.IsInf(w):
			return g == w
		}
		return cmplx.Abs(g-w) <= tolerance*max(1, cmplx.Abs(w))
	})
}

func widen[T Inexact](value T) complex128 {
	switch v := any(value).(type) {
	case float32:
		return complex(float64(v), 0)
	case float64:
		return complex(v, 0)
	case complex64:
		return complex128(v)
	case interface{ Float32() float32 }:
		return widen(v.Float32())
	}
	v, _ := any(value).(complex128)
	return v
}

// maxShown is how many differences a failure lists.
const maxShown = 8

func compare[T any](t testing.TB, got, want []T, margin string, same func(got, want T) bool) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("the buffer has %d elements, want %d", len(got), len(want))
		return
	}
	var shown strings.Builder
	wrong := 0
	for i := range got {
		if same(got[i], want[i]) {
			continue
		}
		if wrong++; wrong <= maxShown {
			fmt.Fprintf(&shown, "\n[%d] = %v, want %v", i, got[i], want[i])
		}
	}
	if wrong > 0 {
		t.Errorf("%d of %d elements differ%s:%s", wrong, len(got), margin, &shown)
	}
}
