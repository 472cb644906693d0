// Spectrum finds two tones under noise that is ten times as strong, with a real
// Fourier transform, and checks their frequencies and amplitudes.
package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"math"
	"math/cmplx"
	"slices"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/compute/fft"
	"github.com/purecuda/purecuda/compute/random"
	"github.com/purecuda/purecuda/core"
)

const rate, seconds = 48_000, 20

// tones is the amplitude at each frequency, in hertz.
var tones = map[float64]float64{440: 1, 1234.5: 0.5}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	samples := make([]float32, rate*seconds)
	for frequency, amplitude := range tones {
		for i := range samples {
			samples[i] += float32(amplitude * math.Sin(2*math.Pi*frequency*float64(i)/rate))
		}
	}
	coefficients, err := noisySpectrum(samples)
	if err != nil {
		return err
	}

	found := map[float64]float64{}
	for k, c := range coefficients {
		// The transform is not normalised, and half of each tone is in the conjugate that it leaves out.
		if amplitude := 2 * cmplx.Abs(complex128(c)) / float64(len(samples)); amplitude > 0.2 {
			found[float64(k)/seconds] = amplitude
		}
	}
	for _, frequency := range slices.Sorted(maps.Keys(found)) {
		fmt.Printf("%7.1f Hz  amplitude %.2f\n", frequency, found[frequency])
	}
	if !maps.EqualFunc(found, tones, func(a, b float64) bool { return math.Abs(a-b) < 0.07 }) {
		return fmt.Errorf("the tones should be %v", tones)
	}
	fmt.Println("both tones are right")
	return nil
}

// noisySpectrum adds noise to the samples and transforms them, all on the GPU.
func noisySpectrum(samples []float32) ([]complex64, error) {
	dev, err := core.GetDevice(0)
	if err != nil {
		return nil, err
	}
	stream, err := dev.NewStream(nil)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	generator, err := random.New(dev, 1)
	if err != nil {
		return nil, err
	}
	defer generator.Close()
	plan, err := fft.NewRealPlan[float32, complex64](stream, []int{len(samples)}, nil)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	signal, err := core.Upload(stream, samples)
	if err != nil {
		return nil, err
	}
	defer signal.Close()
	noise, err := core.Alloc[float32](stream, len(samples))
	if err != nil {
		return nil, err
	}
	defer noise.Close()
	spectrum, err := core.Alloc[complex64](stream, plan.Coefficients())
	if err != nil {
		return nil, err
	}
	defer spectrum.Close()

	coefficients := make([]complex64, plan.Coefficients())
	return coefficients, errors.Join(
		random.Normal(stream, noise, generator, 0, 1),
		blas.Axpy(stream, blas.VectorOf(signal), 10, blas.VectorOf(noise)),
		plan.Forward(stream, spectrum, signal),
		spectrum.CopyToHost(stream, coefficients))
}
