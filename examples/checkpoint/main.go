// Checkpoint starts a copy of itself that puts data on the GPU, takes that
// process off the GPU and back on, and has it check that the data is intact.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/checkpoint"
)

func main() {
	log.SetFlags(0)
	child := flag.Bool("child", false, "be the process that is checkpointed")
	flag.Parse()
	run := supervise
	if *child {
		run = holdData
	}
	if err := run(); err != nil {
		log.Fatal("checkpoint: ", err)
	}
}

// holdData keeps data on the GPU until its input ends. It knows nothing of checkpoints.
func holdData() error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	stream, err := dev.NewStream(nil)
	if err != nil {
		return err
	}
	defer stream.Close()

	data := make([]uint32, 4<<20)
	for i := range data {
		data[i] = uint32(i) * 2654435761
	}
	buffer, err := core.Upload(stream, data)
	if err != nil {
		return err
	}
	defer buffer.Close()
	if err := stream.Sync(context.Background()); err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}

	after := make([]uint32, len(data))
	if err := buffer.CopyToHost(stream, after); err != nil {
		return err
	}
	if !slices.Equal(data, after) {
		return errors.New("the data on the GPU changed")
	}
	return nil
}

func supervise() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, self, "-child")
	child.Stderr = os.Stderr
	input, err := child.StdinPipe()
	if err != nil {
		return err
	}
	output, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	defer func() { _ = child.Process.Kill() }() // a locked process would wait for ever
	if !bufio.NewScanner(output).Scan() {
		return errors.Join(errors.New("the child did not get its data onto the GPU"), child.Wait())
	}

	// The driver's calls cannot be cancelled, so wait for them from outside.
	done := make(chan error, 1)
	go func() { done <- cycle(child.Process.Pid) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = errors.New("the driver did not answer within a minute")
	}
	if err != nil {
		return err
	}

	if err := errors.Join(input.Close(), child.Wait()); err != nil {
		return fmt.Errorf("the child: %w", err)
	}
	fmt.Println("the child's data is intact")
	return nil
}

// cycle takes a process off the GPU and back on.
func cycle(pid int) error {
	p, err := checkpoint.NewProcess(pid)
	if err != nil {
		return err
	}
	deadline, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for _, step := range []struct {
		name string
		take func() error
		want checkpoint.State
	}{
		{"lock", func() error { return p.Lock(deadline) }, checkpoint.Locked},
		{"checkpoint", p.Checkpoint, checkpoint.Checkpointed}, // the GPU is now free for other work
		{"restore", func() error { return p.Restore(nil) }, checkpoint.Locked},
		{"unlock", p.Unlock, checkpoint.Running},
	} {
		began := time.Now()
		if err := step.take(); err != nil {
			return err
		}
		state, err := p.State()
		if err != nil {
			return err
		}
		if state != step.want {
			return fmt.Errorf("after %s the process is %v, not %v", step.name, state, step.want)
		}
		fmt.Printf("%-10s  now %-12v  %v\n", step.name, state, time.Since(began).Round(time.Millisecond))
	}
	return nil
}
