// Nbody simulates two galaxies passing each other, with gravity between every pair
// of stars, and draws the result as a PNG. It checks the GPU against the CPU and
// reports its speed. "purecuda gen" compiled its kernels ahead of time, so it
// needs the NVIDIA driver and nothing else of CUDA.
package main

//go:generate go tool purecuda gen --fast-math kernels.cu

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"image/png"
	"log"
	"os"
	"slices"
	"time"

	"github.com/purecuda/purecuda/core"
)

const dt = 1.0 / 64

func main() {
	log.SetFlags(0)
	n := flag.Int("bodies", 100_000, "the number of bodies")
	steps := flag.Int("steps", 736, "the number of time steps")
	output := flag.String("o", "nbody.png", "the picture to write")
	flag.Parse()
	if *n < 16 || *n > 1<<24 || *steps < 1 {
		log.Fatal("-bodies must be from 16 to 16777216, and -steps at least 1")
	}
	if err := run(context.Background(), *n, *steps, *output); err != nil {
		log.Fatal(err)
	}
}

// A simulation is a universe on the GPU.
type simulation struct {
	stream     *core.Stream
	kernels    *Kernels
	bodies     *core.Buffer[Body]
	velocities *core.Buffer[[3]float32]
}

func run(ctx context.Context, n, steps int, output string) error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	start := encounter(n)
	var s simulation
	if s.stream, err = dev.NewStream(nil); err != nil {
		return err
	}
	defer s.stream.Close()
	if s.kernels, err = LoadKernels(dev); err != nil {
		return err
	}
	defer s.kernels.Close()
	if s.bodies, err = core.Upload(s.stream, start.bodies); err != nil {
		return err
	}
	defer s.bodies.Close()
	if s.velocities, err = core.Upload(s.stream, start.velocities); err != nil {
		return err
	}
	defer s.velocities.Close()

	began := time.Now()
	if err := errors.Join(s.advance(steps), s.stream.Sync(ctx)); err != nil {
		return err
	}
	elapsed := time.Since(began)
	fmt.Printf("%d bodies, %d steps in %v on %v: %.0f billion interactions a second\n",
		n, steps, elapsed.Round(time.Millisecond), dev, float64(n)*float64(n)*float64(steps)/elapsed.Seconds()/1e9)

	end, err := s.download(start)
	if err != nil {
		return err
	}
	if err := s.check(start, end); err != nil {
		return err
	}
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	if err := errors.Join(png.Encode(file, end.picture()), file.Close()); err != nil {
		return err
	}
	fmt.Println("wrote", output)
	return nil
}

// advance takes leapfrog steps: the velocities are half a step behind the positions.
func (s *simulation) advance(steps int) error {
	n := s.bodies.Len()
	config := core.Grid1D(n, KernelsTileSize)
	for range steps {
		if err := s.kernels.Kick(s.stream, config, s.bodies, s.velocities, int32(n), softening, dt); err != nil {
			return err
		}
		if err := s.kernels.Drift(s.stream, config, s.bodies, s.velocities, int32(n), dt); err != nil {
			return err
		}
	}
	return nil
}

// download returns the present state of a universe.
func (s *simulation) download(start *universe) (*universe, error) {
	u := *start
	u.bodies, u.velocities = slices.Clone(u.bodies), slices.Clone(u.velocities)
	return &u, errors.Join(s.bodies.CopyToHost(s.stream, u.bodies), s.velocities.CopyToHost(s.stream, u.velocities))
}

// check compares one more step with the CPU's, since orbits are too chaotic to
// compare a whole run, and the whole run by what it must conserve.
func (s *simulation) check(start, end *universe) error {
	if err := s.advance(1); err != nil {
		return err
	}
	next, err := s.download(start)
	if err != nil {
		return err
	}
	worst, err := checkStep(end, next)
	if err != nil {
		return err
	}
	drift := end.spin().minus(start.spin()).length() / start.spin().length()
	if !(drift < 0.005) {
		return fmt.Errorf("angular momentum went from %.6g to %.6g", start.spin(), end.spin())
	}
	fmt.Printf("forces agree with the CPU's to %.1e, and angular momentum is conserved to %.1e\n", worst, drift)
	return nil
}
