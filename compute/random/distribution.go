package random

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/purecuda/purecuda/core"
)

// Integer is the element types that [Bits] fills.
type Integer interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Float is the element types of the continuous distributions.
type Float interface{ ~float32 | ~float64 }

func isSingle[T Float]() bool { return unsafe.Sizeof(T(0)) == 4 }

// Bits fills dst with random bits, so that every value of T is as likely as any other.
func Bits[T Integer](stream *core.Stream, dst *core.Buffer[T], g *Generator) error {
	return failed("Bits", fill(stream, dst, g, func(c call) error {
		return c.Bits(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays)
	}))
}

// Uniform fills dst with values in [0, 1), as package math/rand gives them: 0 can
// occur and 1 cannot. They are multiples of 2⁻²⁴ for float32, and of 2⁻⁵³ for float64.
func Uniform[T Float](stream *core.Stream, dst *core.Buffer[T], g *Generator) error {
	return failed("Uniform", fill(stream, dst, g, func(c call) error {
		if isSingle[T]() {
			return c.Uniform32(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays)
		}
		return c.Uniform64(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays)
	}))
}

// Normal fills dst with normal values of the given mean and standard deviation. None
// is more than 6.8 deviations from the mean for float32, or 8.6 for float64.
func Normal[T Float](stream *core.Stream, dst *core.Buffer[T], g *Generator, mean, deviation T) error {
	if err := checkNormal(float64(mean), float64(deviation)); err != nil {
		return failed("Normal", err)
	}
	return failed("Normal", fill(stream, dst, g, func(c call) error {
		if isSingle[T]() {
			return c.Normal32(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays, float32(mean), float32(deviation))
		}
		return c.Normal64(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays, float64(mean), float64(deviation))
	}))
}

// LogNormal fills dst with values whose logarithms are as from [Normal].
func LogNormal[T Float](stream *core.Stream, dst *core.Buffer[T], g *Generator, mean, deviation T) error {
	if err := checkNormal(float64(mean), float64(deviation)); err != nil {
		return failed("LogNormal", err)
	}
	return failed("LogNormal", fill(stream, dst, g, func(c call) error {
		if isSingle[T]() {
			return c.LogNormal32(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays, float32(mean), float32(deviation))
		}
		return c.LogNormal64(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays, float64(mean), float64(deviation))
	}))
}

func checkNormal(mean, deviation float64) error {
	if math.Abs(mean) <= math.MaxFloat64 && deviation >= 0 && deviation <= math.MaxFloat64 {
		return nil
	}
	return fmt.Errorf("the mean is %v and the deviation %v; both must be finite, and the deviation cannot be negative", mean, deviation)
}
