// Vectorsearch is an HTTP service that finds the vectors most like a query. It gathers
// concurrent queries into one matrix product and one top-k, honours their deadlines and
// shuts down cleanly. It listens on loopback, queries itself and checks the answers.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/core"
)

const vectors, dimensions, topK, maxBatch, clients = 50_000, 128, 5, 64, 200

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(clients, "queries were answered rightly, and a late one was refused")
}

func run() error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	stream, err := dev.NewStream(nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	data := make([]float32, vectors*dimensions)
	for i := range data {
		data[i] = float32(rand.IntN(201) - 100) // small integers, so that the scores are exact
	}
	corpus, err := blas.Upload(stream, vectors, dimensions, dimensions, data)
	if err != nil {
		return err
	}
	defer corpus.Data.Close()

	// On return the handlers finish, then the batches, and then the GPU's memory is freed.
	queries := make(queue, maxBatch)
	var batches, asking sync.WaitGroup
	batches.Go(func() { queries.answer(stream, corpus) })
	defer batches.Wait()
	defer close(queries)
	server := httptest.NewServer(queries) // an http.Server on a free port of loopback
	defer server.Close()

	errs := make([]error, clients)
	for i := range errs {
		asking.Go(func() { errs[i] = check(server.URL, data, data[i*dimensions:][:dimensions], http.StatusOK) })
	}
	asking.Wait()
	return errors.Join(cmp.Or(errs...), check(server.URL+"?timeout=0s", data, data[:dimensions], http.StatusGatewayTimeout))
}

type query struct {
	vector []float32
	best   []int32    // the rows of the corpus with the highest dot products
	done   chan error // buffered, so that a client that has left holds nothing up
}

// A queue takes requests with a JSON array of numbers, and a parameter such as ?timeout=50ms.
type queue chan *query

func (queries queue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	timeout, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("timeout"), "30s"))
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	q := &query{done: make(chan error, 1)}
	if err != nil || json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&q.vector) != nil || len(q.vector) != dimensions {
		http.Error(w, fmt.Sprint("send an array of ", dimensions, " numbers, and a timeout such as 50ms"), http.StatusBadRequest)
		return
	}
	select {
	case queries <- q:
	case <-ctx.Done():
	}
	select {
	case err = <-q.done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		http.Error(w, ctx.Err().Error(), http.StatusGatewayTimeout)
	} else if err != nil || json.NewEncoder(w).Encode(q.best) != nil {
		http.Error(w, fmt.Sprint("the search failed: ", err), http.StatusInternalServerError)
	}
}

// answer runs until the queue is closed. A batch is whatever arrived during the last.
func (queries queue) answer(stream *core.Stream, corpus blas.Matrix[float32]) {
	for first := range queries {
		batch, rows := []*query{first}, first.vector
		for len(batch) < maxBatch && len(queries) > 0 {
			q := <-queries
			batch, rows = append(batch, q), append(rows, q.vector...)
		}
		best, err := search(stream, corpus, len(batch), rows)
		for i, q := range batch {
			q.best = best[i*topK:][:topK]
			q.done <- err
		}
	}
}

// search scores n queries against the corpus. Only the indices of the best leave the GPU.
func search(stream *core.Stream, corpus blas.Matrix[float32], n int, rows []float32) ([]int32, error) {
	batch, errBatch := blas.Upload(stream, n, dimensions, dimensions, rows)
	scores, errScores := blas.Alloc[float32](stream, n, vectors)
	highest, errHighest := core.Alloc[float32](stream, n*topK)
	indices, errIndices := core.Alloc[int32](stream, n*topK)
	defer batch.Data.Close() // a nil buffer is safe to close, and is refused by the calls below
	defer scores.Data.Close()
	defer highest.Close()
	defer indices.Close()
	best := make([]int32, n*topK)
	return best, cmp.Or(errBatch, errScores, errHighest, errIndices, // the first failure
		blas.MatMul(stream, scores, batch, corpus.T(), nil),
		algo.TopKRows(stream, highest, indices, scores.Data, n),
		indices.CopyToHost(stream, best))
}

// check sends one query, and compares the answer with a search in Go.
func check(url string, corpus, vector []float32, status int) error {
	body, _ := json.Marshal(vector) // finite numbers always encode
	response, err := http.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	scores, got, want := make([]float32, vectors), []int(nil), []int(nil)
	for i, x := range corpus {
		scores[i/dimensions] += x * vector[i%dimensions]
	}
	for status == http.StatusOK && len(want) < topK {
		best := slices.Index(scores, slices.Max(scores))
		want, scores[best] = append(want, best), -1e30
	}
	if err := json.NewDecoder(response.Body).Decode(&got); response.StatusCode != status || !slices.Equal(got, want) {
		return errors.Join(fmt.Errorf("the answer is %s %v, and should be %d %v", response.Status, got, status, want), err)
	}
	return nil
}
