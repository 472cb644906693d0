package algo_test

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"testing"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
)

func TestGPUConversions(t *testing.T) { forEachType(t, typeTests.conversions) }

// exact returns a number that is not NaN with no rounding.
func (m numbers[T]) exact(x T) *big.Float {
	switch v := reflect.ValueOf(x); {
	case v.CanInt():
		return new(big.Float).SetInt64(v.Int())
	case v.CanUint():
		return new(big.Float).SetUint64(v.Uint())
	}
	return big.NewFloat(m.float(x))
}

// nearest converts a number, which wraps if it was an integer.
func (m numbers[T]) nearest(x *big.Float, wasFloat bool) (result T) {
	switch v := reflect.ValueOf(&result).Elem(); {
	case v.Kind() == reflect.Float64:
		f, _ := x.Float64()
		return m.from(f)
	case m.isFloat:
		f, accuracy := x.Float32()
		if v.Kind() == reflect.Struct && accuracy != big.Exact && math.Float32bits(f)&1 == 0 {
			// An odd neighbour is never a tie when it is rounded again.
			f = math.Nextafter32(f, float32(math.Inf(-int(accuracy))))
		}
		return m.from(float64(f))
	case wasFloat && x.Cmp(m.exact(m.ends[0])) <= 0:
		return m.ends[0]
	case wasFloat && x.Cmp(m.exact(m.ends[1])) >= 0:
		return m.ends[1]
	default:
		whole, _ := x.Int(nil)
		bits := whole.And(whole, new(big.Int).SetUint64(math.MaxUint64)).Uint64()
		if v.CanInt() {
			v.SetInt(int64(bits))
		} else {
			v.SetUint(bits)
		}
		return result
	}
}

// A source is numbers of any type, and the call that converts them.
type source struct {
	values   []*big.Float // nil for NaN
	wasFloat bool
}

func convertTo[To, From algo.Number](r *rig, to numbers[To], x guarded[From], s source) {
	r.doing = fmt.Sprintf("%T to %T", *new(From), *new(To))
	dst := blank[To](r, x.Len())
	r.must(algo.Convert(r.stream, dst.Buffer, x.Buffer))
	dst.matches(each(s.values, func(v *big.Float) To {
		if v == nil {
			return to.from(either(to.isFloat, 0, math.NaN()))
		}
		return to.nearest(v, s.wasFloat)
	}), to.same)
}

func (m numbers[T]) conversions(r *rig) {
	x := randomBits[T](r, 3000+r.IntN(4))
	for i := range x[:1000] { // close to ties, where rounding twice goes wrong
		tie := math.Ldexp(float64(2048+r.IntN(2048)), r.IntN(70)-30) * (1 + float64(r.IntN(3)-1)/(1<<40))
		x[i] = m.nearest(big.NewFloat(either(i%2 == 0, tie, -tie)), true)
	}
	x = append(x, m.ends[0], m.ends[1], m.from(0), m.from(math.Copysign(0, -1)), m.from(either(m.isFloat, 1, math.NaN())))
	onGPU, s := upload(r, x), source{make([]*big.Float, len(x)), m.isFloat}
	for i, v := range x {
		if !m.isNaN(v) {
			s.values[i] = m.exact(v)
		}
	}
	convertTo(r, allTypes["int8"].(numbers[int8]), onGPU, s)
	convertTo(r, allTypes["uint8"].(numbers[uint8]), onGPU, s)
	convertTo(r, allTypes["int16"].(numbers[int16]), onGPU, s)
	convertTo(r, allTypes["uint16"].(numbers[uint16]), onGPU, s)
	convertTo(r, int32s, onGPU, s)
	convertTo(r, uint32s, onGPU, s)
	convertTo(r, ints, onGPU, s)
	convertTo(r, uint64s, onGPU, s)
	convertTo(r, scores, onGPU, s)
	convertTo(r, float64s, onGPU, s)
	convertTo(r, allTypes["Float16"].(numbers[core.Float16]), onGPU, s)
	convertTo(r, allTypes["BFloat16"].(numbers[core.BFloat16]), onGPU, s)

	for _, n := range []int{0, 1, 7, 70_001} {
		r.doing = fmt.Sprint("a sequence of ", n)
		dst := blank[T](r, n)
		r.must(algo.Sequence(r.stream, dst.Buffer))
		dst.is(each(sequence[float64](n), func(i float64) T { return m.nearest(big.NewFloat(i), false) })...)
	}
}

func TestGPUConvertInPlace(t *testing.T) {
	r := newRig(t)
	x := upload(r, sequence[int32](10_001))
	r.must(algo.Convert(r.stream, coretest.Keep(core.Reinterpret[float32](x.Buffer))(t), x.Buffer))
	x.is(each(sequence[float32](10_001), func(f float32) int32 { return int32(math.Float32bits(f)) })...)
}
