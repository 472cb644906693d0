package algo_test

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// A rig is a test with a stream of its own, and random numbers seeded by its name.
type rig struct {
	*testing.T
	*rand.Rand
	stream *core.Stream
	doing  string // for messages
}

func newRig(t *testing.T) *rig { return rigOn(t, coretest.Stream(t)) }

func rigOn(t *testing.T, stream *core.Stream) *rig {
	seed := fnv.New64()
	seed.Write([]byte(t.Name()))
	return &rig{T: t, Rand: rand.New(rand.NewPCG(seed.Sum64(), 16)), stream: stream}
}

func (r *rig) must(err error) {
	r.Helper()
	require.NoError(r.T, err, r.doing)
}

// lengths returns lengths on both sides of each size at which a kernel changes course.
func (r *rig) lengths() []int {
	if testing.Short() { // for compute-sanitizer
		return []int{0, 3, 1000, 20_001}
	}
	return []int{0, 1, 2, 5, 31, 33, 129, 1000, 2048, 2049, 4096, 4097, 8192, 8193, 16_385, 1 + r.IntN(40_000), 300_000 + r.IntN(1000)}
}

// A guarded buffer is a view with known bytes on both sides.
type guarded[T any] struct {
	*core.Buffer[T]
	r     *rig
	whole *core.Buffer[T]
	low   int
}

const poison = 0xa5

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

func poisoned[T any](n int) []T {
	s := make([]T, n)
	copy(bytesOf(s), bytes.Repeat([]byte{poison}, len(bytesOf(s))))
	return s
}

// upload returns a view of the elements, half the time at an odd offset.
func upload[T any](r *rig, elements []T) guarded[T] {
	r.Helper()
	low := 16 + r.IntN(2)*r.IntN(8)
	whole := coretest.Keep(core.Upload(r.stream, slices.Concat(poisoned[T](low), elements, poisoned[T](16))))(r)
	return guarded[T]{coretest.Keep(whole.Slice(low, low+len(elements)))(r), r, whole, low}
}

func blank[T any](r *rig, n int) guarded[T] { return upload(r, poisoned[T](n)) }

// orInPlace returns, half the time, a new buffer for the result instead of x itself.
func orInPlace[T any](r *rig, x guarded[T]) guarded[T] {
	if r.IntN(2) == 0 {
		return x
	}
	return blank[T](r, x.Len())
}

// get returns the elements, and fails the test if those around them have changed.
func (g guarded[T]) get() []T {
	g.r.Helper()
	all := coretest.Download(g.r, g.r.stream, g.whole)
	around := slices.Concat(all[:g.low], all[g.low+g.Len():])
	require.Equal(g.r, bytesOf(poisoned[T](len(around))), bytesOf(around), "%s wrote outside its buffer", g.r.doing)
	return all[g.low : g.low+g.Len()]
}

// is fails the test unless the elements have the very bits of want.
func (g guarded[T]) is(want ...T) {
	g.r.Helper()
	g.matches(want, func(a, b T) bool { return bytes.Equal(bytesOf([]T{a}), bytesOf([]T{b})) })
}

func (g guarded[T]) matches(want []T, same func(a, b T) bool) {
	g.r.Helper()
	got := g.get()
	require.Len(g.r, got, len(want), g.r.doing)
	if bytes.Equal(bytesOf(got), bytesOf(want)) {
		return
	}
	for i := range got {
		if !same(got[i], want[i]) {
			end := min(i+6, len(got))
			g.r.Fatalf("%s: from %d of %d (offset %d) the elements are %v, and should be %v", g.r.doing, i, len(got), g.low, got[i:end], want[i:end])
		}
	}
}

// numbers is what the tests need to know of an element type. Its methods in the other
// files are the tests that run for each type.
type numbers[T algo.Number] struct {
	compare  func(a, b T) int
	min, max func(a, b T) T
	add      func(a, b T) T
	float    func(T) float64
	from     func(float64) T
	isFloat  bool
	ends     [2]T // the least and the greatest
}

type native interface {
	algo.Number
	cmp.Ordered
}

func nativeNumbers[T native](least, greatest T) numbers[T] {
	return numbers[T]{
		compare: cmp.Compare[T], min: func(a, b T) T { return min(a, b) }, max: func(a, b T) T { return max(a, b) }, add: func(a, b T) T { return a + b },
		float: func(x T) float64 { return float64(x) }, from: func(x float64) T { return T(x) }, isFloat: T(1)/2 != 0, ends: [2]T{least, greatest},
	}
}

func halfNumbers[T algo.Number](round func(float32) T, widen func(T) float32) numbers[T] {
	return numbers[T]{
		compare: func(a, b T) int { return cmp.Compare(widen(a), widen(b)) },
		min:     func(a, b T) T { return round(min(widen(a), widen(b))) }, max: func(a, b T) T { return round(max(widen(a), widen(b))) },
		float: func(x T) float64 { return float64(widen(x)) }, from: func(x float64) T { return round(float32(x)) },
		isFloat: true, ends: [2]T{round(float32(math.Inf(-1))), round(float32(math.Inf(1)))},
	}
}

type score float32 // a named type counts as its underlying one

var (
	int32s   = nativeNumbers[int32](math.MinInt32, math.MaxInt32)
	uint32s  = nativeNumbers[uint32](0, math.MaxUint32)
	ints     = nativeNumbers(math.MinInt, math.MaxInt)
	uint64s  = nativeNumbers[uint64](0, math.MaxUint64)
	scores   = nativeNumbers(score(math.Inf(-1)), score(math.Inf(1)))
	float64s = nativeNumbers(math.Inf(-1), math.Inf(1))
)

type typeTests interface {
	reductions(*rig)
	sorts(*rig)
	rankings(*rig)
	selections(*rig)
	searches(*rig)
	histograms(*rig)
	conversions(*rig)
}

var allTypes = map[string]typeTests{
	"int8": nativeNumbers[int8](math.MinInt8, math.MaxInt8), "uint8": nativeNumbers[uint8](0, math.MaxUint8),
	"int16": nativeNumbers[int16](math.MinInt16, math.MaxInt16), "uint16": nativeNumbers[uint16](0, math.MaxUint16),
	"int32": int32s, "uint32": uint32s, "int": ints, "uint64": uint64s, "float32": scores, "float64": float64s,
	"Float16": halfNumbers(core.NewFloat16, core.Float16.Float32), "BFloat16": halfNumbers(core.NewBFloat16, core.BFloat16.Float32),
}

// forEachType runs the types side by side, each on its own stream.
func forEachType(t *testing.T, test func(typeTests, *rig)) {
	coretest.Device(t)
	for name, tests := range allTypes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(tests, newRig(t))
		})
	}
}

func randomBits[T any](r *rig, n int) []T {
	s := make([]T, n)
	raw := bytesOf(s)
	for i := range raw {
		raw[i] = byte(r.Uint32())
	}
	return s
}

func (m numbers[T]) isNaN(x T) bool { return math.IsNaN(m.float(x)) }

// same reports whether a and b have the same bits, or are both NaN.
func (m numbers[T]) same(a, b T) bool {
	return m.compare(a, b) == 0 && (m.isNaN(a) || math.Signbit(m.float(a)) == math.Signbit(m.float(b)))
}

// random returns n elements in one of several patterns, and notes which.
func (m numbers[T]) random(r *rig, n int) []T {
	s := randomBits[T](r, n)
	special := []T{m.from(0), m.from(math.Copysign(0, -1)), m.from(1), m.ends[0], m.ends[1]}
	if m.isFloat {
		special = append(special, m.from(math.NaN()), m.from(-math.NaN()))
	}
	pick := func(choices []T) {
		for i := range s {
			s[i] = choices[r.IntN(len(choices))]
		}
	}
	patterns := []string{"random bits", "no NaN", "no NaN", "special values", "zeros", "constant", "few distinct", "ascending", "descending"}
	pattern := patterns[r.IntN(len(patterns))]
	switch pattern {
	case "special values":
		pick(special)
	case "zeros":
		pick(special[:2])
	case "constant":
		pick(special[r.IntN(len(special)):][:1])
	case "few distinct":
		pick(randomBits[T](r, 5))
	case "no NaN", "ascending", "descending":
		for i := range s {
			if m.isNaN(s[i]) {
				s[i] = m.from(2)
			}
		}
		if pattern != "no NaN" {
			slices.SortFunc(s, m.compare)
		}
		if pattern == "descending" {
			slices.Reverse(s)
		}
	}
	r.doing = fmt.Sprintf("%d elements, %s", n, pattern)
	return s
}

// summable returns n elements whose sums are exact in any order.
func (m numbers[T]) summable(r *rig, n int) []T {
	s := randomBits[T](r, n)
	if m.isFloat {
		for i := range s {
			s[i] = m.from(float64(r.IntN(17) - 8))
		}
	}
	r.doing = fmt.Sprintf("sums of %d elements", n)
	return s
}

// order returns the permutation of a stable sort.
func (m numbers[T]) order(x []T, descending bool) []int {
	indices := sequence[int](len(x))
	slices.SortFunc(indices, func(i, j int) int {
		if descending {
			return cmp.Or(m.compare(x[j], x[i]), i-j)
		}
		return cmp.Or(m.compare(x[i], x[j]), i-j)
	})
	return indices
}

func sequence[T native](n int) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = T(i)
	}
	return s
}

func each[From, To any](s []From, f func(From) To) []To {
	result := make([]To, len(s))
	for i, x := range s {
		result[i] = f(x)
	}
	return result
}

func permuted[T any](s []T, indices []int) []T { return each(indices, func(i int) T { return s[i] }) }

func as[To, From native](s []From) []To { return each(s, func(x From) To { return To(x) }) }

func either[F any](second bool, a, b F) F {
	if second {
		return b
	}
	return a
}
