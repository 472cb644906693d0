package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/core"
)

const (
	maxBatch = 64 // queries in one matrix product
	topK     = 5
	patience = 5 * time.Second // for a query that names no timeout
)

// A match is a vector of the corpus, and its dot product with the query.
type match struct {
	Index int     `json:"index"`
	Score float32 `json:"score"`
}

// A query waits for its batch. done has room for the outcome, so that a client that
// has left holds nothing up.
type query struct {
	ctx     context.Context
	vector  []float32
	matches []match
	done    chan error
}

// A service finds the rows of its corpus that are most like a query.
type service struct {
	stream  *core.Stream
	corpus  blas.Matrix[float32]
	queries chan *query
}

// ServeHTTP takes a JSON array of numbers, and a parameter such as ?timeout=50ms.
func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	timeout, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("timeout"), patience.String()))
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	q := &query{ctx: ctx, done: make(chan error, 1)}
	if err == nil {
		err = json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&q.vector)
	}
	if err == nil && len(q.vector) != s.corpus.Cols {
		err = fmt.Errorf("the query has %d numbers, and needs %d", len(q.vector), s.corpus.Cols)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for queue := s.queries; ; {
		select {
		case queue <- q:
			queue = nil
			continue
		case <-ctx.Done():
			http.Error(w, ctx.Err().Error(), http.StatusGatewayTimeout)
		case err := <-q.done:
			if err == nil {
				err = json.NewEncoder(w).Encode(q.matches)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		}
		return
	}
}

// answer serves s.queries until it is closed. A batch is whatever arrived during the last.
func (s *service) answer() (batches int) {
	for first := range s.queries {
		batch := []*query{first}
		for len(batch) < maxBatch && len(s.queries) > 0 {
			batch = append(batch, <-s.queries)
		}
		if batch = slices.DeleteFunc(batch, func(q *query) bool { return q.ctx.Err() != nil }); len(batch) == 0 {
			continue
		}
		err := s.search(batch)
		for _, q := range batch {
			q.done <- err
		}
		batches++
	}
	return batches
}

// search scores the batch against the whole corpus in one product.
func (s *service) search(batch []*query) error {
	var rows []float32
	for _, q := range batch {
		rows = append(rows, q.vector...)
	}
	vectors, err := blas.Upload(s.stream, len(batch), s.corpus.Cols, s.corpus.Cols, rows)
	if err != nil {
		return err
	}
	defer vectors.Data.Close()
	scores, err := blas.Alloc[float32](s.stream, len(batch), s.corpus.Rows)
	if err != nil {
		return err
	}
	defer scores.Data.Close()
	if err := blas.MatMul(s.stream, scores, vectors, s.corpus.T(), nil); err != nil {
		return err
	}
	return s.pickBest(batch, scores)
}

// pickBest gives each query the highest scores of its row.
func (s *service) pickBest(batch []*query, scores blas.Matrix[float32]) error {
	host := make([]float32, scores.Data.Len())
	if err := scores.CopyToHost(s.stream, scores.Cols, host); err != nil {
		return err
	}
	for i, q := range batch {
		for j, score := range host[i*scores.Cols:][:scores.Cols] {
			at := len(q.matches)
			for at > 0 && score > q.matches[at-1].Score {
				at--
			}
			if at < topK {
				q.matches = slices.Insert(q.matches[:min(len(q.matches), topK-1)], at, match{j, score})
			}
		}
	}
	return nil
}
