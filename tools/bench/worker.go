package main

import (
	"bufio"
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

//go:embed workers
var workerFiles embed.FS

//go:embed workers/kernel.cu
var kernelSource string

// A request asks a worker for one sample, as the line "KIND SIZE N DRAIN". The
// worker launches one kernel, performs the operation N/2 times and waits for
// its stream. Then it times N more, and if DRAIN is 1 also the wait for those.
//
// It replies "ok NANOSECONDS ALLOCATIONS" or "error TEXT". Its first line, before
// any request, is "ok DESCRIPTION" or "error TEXT".
type request struct {
	kind  string
	size  int // in bytes, graph nodes or threads
	n     int
	drain bool
}

// A sample is the cost of a request's N operations.
type sample struct {
	elapsed time.Duration
	allocs  uint64
}

// A worker is a process that takes samples. It sleeps between requests.
type worker struct {
	cmd         *exec.Cmd
	in          io.WriteCloser
	out         *bufio.Reader
	stderr      bytes.Buffer
	description string
}

// replyTimeout is how long a worker may take over one reply.
const replyTimeout = 30 * time.Second

func startWorker(cmd *exec.Cmd) (*worker, error) {
	w := &worker{cmd: cmd}
	cmd.Stderr = &w.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	w.in, w.out = in, bufio.NewReader(out)
	if w.description, err = w.reply(); err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

func (w *worker) reply() (string, error) {
	watchdog := time.AfterFunc(replyTimeout, w.kill)
	defer watchdog.Stop()
	for {
		line, err := w.out.ReadString('\n')
		if err != nil {
			w.stop()
			return "", fmt.Errorf("the worker ended (%v): %.400s", w.cmd.ProcessState, w.stderr.String())
		}
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "ok":
			return rest, nil
		case "error":
			return "", errors.New(rest)
		} // and anything else is a library's chatter
	}
}

func (w *worker) sample(r request) (sample, error) {
	drain := 0
	if r.drain {
		drain = 1
	}
	if _, err := fmt.Fprintln(w.in, r.kind, r.size, r.n, drain); err != nil {
		return sample{}, fmt.Errorf("the worker has ended: %w", err)
	}
	line, err := w.reply()
	if err != nil {
		return sample{}, err
	}
	var s sample
	_, err = fmt.Sscan(line, &s.elapsed, &s.allocs)
	return s, err
}

func (w *worker) kill() { _ = w.cmd.Process.Kill() } // fails only once it has ended

// stop ends the worker, which holds nothing that needs an orderly exit.
func (w *worker) stop() {
	w.kill()
	_ = w.cmd.Wait()
}

// The files in the folder that all workers share.
const (
	sourceFile   = "workers/kernel.cu"
	cubinFile    = "kernel.cubin"
	cLibraryFile = "worker.so"
)

func startGo(ctx context.Context, dir string, env ...string) (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(append(os.Environ(), workerVariable+"="+dir), env...)
	return startWorker(cmd)
}

// startC compiles the C worker and gives it the libraries that Go uses.
func startC(ctx context.Context, dir, libcuda, libnvml string) (*worker, error) {
	program := filepath.Join(dir, "worker")
	for _, output := range [][]string{{"-o", program}, {"-shared", "-fPIC", "-o", filepath.Join(dir, cLibraryFile)}} {
		gcc := exec.CommandContext(ctx, "gcc", append(output, "-O2", "-pthread", filepath.Join(dir, "workers", "worker.c"), "-ldl")...)
		if out, err := gcc.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("gcc: %w\n%s", err, out)
		}
	}
	return startWorker(exec.CommandContext(ctx, program, append([]string{filepath.Join(dir, cubinFile), libcuda, libnvml}, mathLibraries()...)...))
}

func startPython(ctx context.Context, dir, python string) (*worker, error) {
	return startWorker(exec.CommandContext(ctx, python, filepath.Join(dir, "workers", "worker.py"),
		filepath.Join(dir, cubinFile), filepath.Join(dir, sourceFile), dir))
}

// timeProgram samples the whole run of a program that lies beside this one.
func timeProgram(ctx context.Context, name string) (sample, error) {
	self, err := os.Executable()
	if err != nil {
		return sample{}, err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(self), name))
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return sample{}, fmt.Errorf("%w (\"make bench\" builds it)", err)
	}
	return sample{elapsed: time.Since(start)}, nil
}
