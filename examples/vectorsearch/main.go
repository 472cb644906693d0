// Vectorsearch is an HTTP service that finds the vectors most like a query. It
// gathers concurrent queries into one matrix product, honours their deadlines and
// shuts down cleanly. It listens on loopback, queries itself and checks the answers.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/signal"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/core"
)

const vectors, dimensions = 50_000, 128

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	s := &service{queries: make(chan *query, maxBatch)}
	if s.stream, err = dev.NewStream(nil); err != nil {
		return err
	}
	defer s.stream.Close()
	corpus := make([]float32, vectors*dimensions)
	for i := range corpus {
		corpus[i] = float32(rand.IntN(201) - 100) // small integers, so that the scores are exact
	}
	if s.corpus, err = blas.Upload(s.stream, vectors, dimensions, dimensions, corpus); err != nil {
		return err
	}
	defer s.corpus.Data.Close()
	// The first product opens cuBLAS, which no client should have to wait for.
	if err := s.search([]*query{{vector: corpus[:dimensions]}}); err != nil {
		return err
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: s, ReadTimeout: patience}
	served, batches := make(chan error, 1), make(chan int)
	go func() { served <- server.Serve(listener) }()
	go func() { batches <- s.answer() }()

	err = check(ctx, "http://"+listener.Addr().String(), corpus)

	// First the handlers finish, then the batches, and then the buffers are closed.
	err = errors.Join(err, server.Shutdown(context.Background()))
	close(s.queries)
	fmt.Println("shut down after", <-batches, "batches")
	if failure := <-served; !errors.Is(failure, http.ErrServerClosed) {
		err = errors.Join(err, failure)
	}
	return err
}
