package checkpoint_test

import (
	"context"
	"errors"
	"log"
	"os/exec"
	"time"

	"github.com/purecuda/purecuda/core/checkpoint"
)

// This lends a training job's GPU to another job.
func ExampleProcess() {
	training := exec.Command("./train")
	if err := training.Start(); err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Hour)

	p, err := checkpoint.NewProcess(training.Process.Pid)
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := p.Lock(ctx); err != nil {
		log.Fatal(err)
	}
	if err := p.Checkpoint(); err != nil {
		log.Fatal(errors.Join(err, p.Unlock()))
	}

	if err := exec.Command("./urgent").Run(); err != nil {
		log.Print(err)
	}

	if err := p.Restore(nil); err != nil {
		log.Fatal(err)
	}
	if err := p.Unlock(); err != nil {
		log.Fatal(err)
	}
}
