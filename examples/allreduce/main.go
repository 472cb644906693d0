// Allreduce fits a linear model by gradient descent, with the samples spread over
// every GPU. On a machine with one, it starts three processes that share it. No rank
// sees all the features, so the model is right only if their gradients are summed.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
)

const (
	features  = 64
	samples   = 4096 // on each rank
	steps     = 15
	processes = 3
)

func main() {
	log.SetFlags(0)
	// Whatever happens to another rank, this one ends by the deadline.
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	err := run(ctx)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	first, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	if rank := os.Getenv("ALLREDUCE_RANK"); rank != "" {
		return runRank(ctx, first, rank, os.Getenv("ALLREDUCE_ID"))
	}
	devices, err := core.Devices()
	if err != nil {
		return err
	}
	if len(devices) == 1 {
		return startRanks(ctx)
	}
	comms, err := collective.New(ctx)
	if err != nil {
		return err
	}
	return each(len(comms), func(rank int) error { return fit(ctx, comms[rank]) })
}

// each runs fn for n ranks at once.
func each(n int, fn func(rank int) error) error {
	errs := make([]error, n)
	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() { errs[rank] = fn(rank) })
	}
	ranks.Wait()
	return errors.Join(errs...)
}

// startRanks runs this program again for each rank. NCCL allows a GPU only one rank,
// so each process passes for another machine, on the loopback interface.
func startRanks(ctx context.Context) error {
	if err := errors.Join(os.Setenv("NCCL_SOCKET_IFNAME", "lo"), os.Setenv("NCCL_IB_DISABLE", "1"), os.Setenv("NCCL_RAS_ENABLE", "0")); err != nil {
		return err
	}
	id, err := collective.NewID()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return each(processes, func(rank int) error {
		cmd := exec.CommandContext(ctx, self)
		cmd.Env = append(os.Environ(), "ALLREDUCE_ID="+id.String(), fmt.Sprint("ALLREDUCE_RANK=", rank), fmt.Sprint("NCCL_HOSTID=allreduce", rank))
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("rank %d: %w", rank, err)
		}
		return nil
	})
}

func runRank(ctx context.Context, device *core.Device, rankText, idText string) error {
	var id collective.ID
	rank, err := strconv.Atoi(rankText)
	if err = errors.Join(err, id.UnmarshalText([]byte(idText))); err != nil {
		return err
	}
	comm, err := collective.Join(ctx, device, id, rank, processes)
	if err != nil {
		return err
	}
	return fit(ctx, comm)
}

func trueWeight(feature int) float32 { return float32(feature%7) - 2.5 }

// shard returns a rank's samples, row by row, and their labels.
func shard(rank, ranks int) (x, y []float32) {
	random := rand.New(rand.NewPCG(1, uint64(rank)))
	x, y = make([]float32, samples*features), make([]float32, samples)
	for i := range samples {
		for j := rank; j < features; j += ranks {
			x[i*features+j] = float32(random.NormFloat64())
			y[i] += x[i*features+j] * trueWeight(j)
		}
	}
	return x, y
}

// fit does one rank's part, checks the weights and closes comm.
func fit(ctx context.Context, comm *collective.Comm) (err error) {
	defer func() {
		if err != nil {
			comm.Abort() // so that the other ranks in this process do not wait for it
		}
		err = errors.Join(err, comm.Close())
	}()
	stream, err := comm.Device().NewStream(nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	weights, err := descend(ctx, stream, comm)
	if err != nil {
		return err
	}
	for j, got := range weights {
		if !(math.Abs(float64(got-trueWeight(j))) < 1e-3) {
			return fmt.Errorf("on rank %d, weight %d is %v, and should be %v", comm.Rank(), j, got, trueWeight(j))
		}
	}
	fmt.Printf("rank %d of %d, on %v: all %d weights are right\n", comm.Rank(), comm.Size(), comm.Device(), features)
	return nil
}

func descend(ctx context.Context, stream *core.Stream, comm *collective.Comm) ([]float32, error) {
	hostX, hostY := shard(comm.Rank(), comm.Size())
	weights := make([]float32, features)
	var buffers [5]*core.Buffer[float32]
	for i, values := range [][]float32{hostX, hostY, hostY, weights, weights} {
		buffer, err := core.Upload(stream, values)
		if err != nil {
			return nil, err
		}
		defer buffer.Close()
		buffers[i] = buffer
	}
	x := blas.Matrix[float32]{Rows: samples, Cols: features, Stride: features, Data: buffers[0]}
	y, residual, w, gradient := blas.VectorOf(buffers[1]), blas.VectorOf(buffers[2]), blas.VectorOf(buffers[3]), blas.VectorOf(buffers[4])

	for range steps {
		if err := errors.Join(
			blas.MatVec(stream, residual, x, w, nil),
			blas.Axpy(stream, residual, -1, y),
			blas.MatVec(stream, gradient, x.T(), residual, nil),
			collective.AllReduce(ctx, stream, gradient.Data, gradient.Data, collective.Sum, comm),
			blas.Axpy(stream, w, -1.0/samples, gradient),
		); err != nil {
			return nil, err
		}
	}
	return weights, w.Data.CopyToHostContext(ctx, stream, weights)
}
