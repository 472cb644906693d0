package collective_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
)

// sumRanks returns the sum of every rank's number.
func sumRanks(ctx context.Context, comm *collective.Comm) (int32, error) {
	stream, err := comm.Device().NewStream(nil)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	values := []int32{int32(comm.Rank())}
	x, err := core.Upload(stream, values)
	if err != nil {
		return 0, err
	}
	defer x.Close()
	if err := collective.AllReduce(ctx, stream, x, x, collective.Sum, comm); err != nil {
		return 0, err
	}
	err = x.CopyToHostContext(ctx, stream, values)
	return values[0], err
}

func ExampleNew() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	comms, err := collective.New(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	var ranks sync.WaitGroup
	for _, comm := range comms {
		ranks.Go(func() {
			defer comm.Close()
			fmt.Println(sumRanks(ctx, comm))
		})
	}
	ranks.Wait()
}

// Whoever starts the processes calls NewID, and gives each the result and a rank.
func ExampleJoin() {
	var id collective.ID
	rank, err := strconv.Atoi(os.Getenv("RANK"))
	device, noDevice := core.GetDevice(0)
	if err = errors.Join(err, noDevice, id.UnmarshalText([]byte(os.Getenv("ID")))); err != nil {
		log.Print(err)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	comm, err := collective.Join(ctx, device, id, rank, 4)
	if err != nil {
		log.Print(err)
		return
	}
	defer comm.Close()
	fmt.Println(sumRanks(ctx, comm))
}

// Each rank passes a buffer to the next in a ring.
func ExampleComm_Group() {
	var (
		ctx     context.Context
		comm    *collective.Comm
		stream  *core.Stream
		out, in *core.Buffer[float32]
	)
	next, previous := (comm.Rank()+1)%comm.Size(), (comm.Rank()+comm.Size()-1)%comm.Size()
	err := comm.Group(func(comm *collective.Comm) error {
		return errors.Join(
			collective.Send(ctx, stream, out, next, comm),
			collective.Receive(ctx, stream, in, previous, comm))
	})
	if err != nil {
		log.Print(err)
	}
}
