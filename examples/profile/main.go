// Profile records a small service that uses the GPU, prints a summary, and checks
// that each handler was charged with its own work. Given a folder, it also saves a
// profile for go tool pprof, a timeline for Perfetto, and who holds memory:
//
//	go run ./examples/profile out
//	go tool pprof -http localhost:8080 out/gpu.pprof
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/profile"
)

const requests = 20

func main() {
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	core.TrackResources() // for profile.WriteMemory
	s, err := newService(ctx)
	defer s.close()
	if err != nil {
		return err
	}
	if err := serve(ctx, s, 1); err != nil { // to warm up
		return err
	}

	recording, err := profile.Start(nil)
	if err != nil {
		return err
	}
	served := serve(ctx, s, requests)
	p, err := recording.Stop()
	if err := errors.Join(served, err); err != nil {
		return err
	}

	if err := errors.Join(p.WriteSummary(os.Stdout), check(p)); err != nil {
		return err
	}
	if len(os.Args) < 2 {
		return nil
	}
	return errors.Join(save("gpu.pprof", p.WritePprof), save("gpu.json", p.WriteTrace), save("gpu-memory.pprof", profile.WriteMemory))
}

// serve calls each handler n times, as a server would: with a label, and in a range.
func serve(ctx context.Context, s *service, n int) (err error) {
	for range n {
		for name, handler := range map[string]func() error{"blur": s.blur, "fractal": s.fractal} {
			pprof.Do(ctx, pprof.Labels("handler", name), func(context.Context) {
				defer profile.Begin(name).End()
				err = errors.Join(err, handler())
			})
		}
	}
	return err
}

// check compares the profile with what the handlers are known to do.
func check(p *profile.Profile) error {
	got := map[string]int64{}
	for _, s := range p.Samples {
		handler := s.Labels["handler"]
		if len(s.Stack) < 2 || s.Stack[1].Function != "main.(*service)."+handler || s.Time <= 0 {
			return fmt.Errorf("%s took %v, with the label %q and the stack %v", s.Name, s.Time, handler, s.Stack)
		}
		if s.Kind == profile.Kernel {
			got[handler+": "+s.Name] += s.Count
		} else {
			got[handler+": "+s.Name] += s.Bytes
		}
	}
	want := map[string]int64{
		"blur: copy host to device":    requests * pixels,
		"blur: image::box<4>":          requests * passes,
		"blur: image::box<1>":          requests * passes,
		"blur: copy device to host":    requests * pixels,
		"fractal: image::mandelbrot":   requests,
		"fractal: copy device to host": requests * pixels,
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the profile has the launches and bytes %v, and should have %v", got, want)
	}
	fmt.Println("\nEvery launch and every byte is on the stack of its handler.")
	return nil
}

func save(name string, write func(io.Writer) error) error {
	var b bytes.Buffer
	if err := errors.Join(write(&b), os.MkdirAll(os.Args[1], 0o777)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(os.Args[1], name), b.Bytes(), 0o666)
}
