package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// check plays many clients, each of which asks for vectors of the corpus.
func check(ctx context.Context, url string, corpus []float32) error {
	const clients, each = 64, 20
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	row := func(i int) []float32 { return corpus[i*dimensions:][:dimensions] }
	ask := func(parameters string, vector []float32, status int) (matches []match, err error) {
		body, _ := json.Marshal(vector) // finite numbers always encode
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+parameters, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if response.StatusCode != status {
			return nil, fmt.Errorf("the status is %s, and should be %d", response.Status, status)
		} else if status == http.StatusOK {
			err = json.NewDecoder(response.Body).Decode(&matches)
		}
		return matches, err
	}

	answers, errs := make([][]match, clients*each), make([]error, clients)
	start := time.Now()
	var wg sync.WaitGroup
	for c := range clients {
		wg.Go(func() {
			for i := c * each; i < (c+1)*each && errs[c] == nil; i++ {
				answers[i], errs[c] = ask("", row(i), http.StatusOK)
			}
		})
	}
	wg.Wait()
	elapsed := time.Since(start)
	_, late := ask("?timeout=1ns", row(0), http.StatusGatewayTimeout)
	_, short := ask("", row(0)[1:], http.StatusBadRequest)
	if err := errors.Join(cmp.Or(errs...), late, short); err != nil {
		return err
	}

	for i, got := range answers {
		if len(got) != topK || got[0].Index != i {
			return fmt.Errorf("vector %d should be the most like itself, but its matches are %v", i, got)
		}
	}
	for i := 0; i < len(answers); i += 100 {
		all := make([]match, vectors)
		for j := range all {
			all[j].Index = j
			for d, x := range row(j) {
				all[j].Score += x * row(i)[d]
			}
		}
		slices.SortStableFunc(all, func(a, b match) int { return cmp.Compare(b.Score, a.Score) })
		if !slices.Equal(answers[i], all[:topK]) {
			return fmt.Errorf("the matches of vector %d are %v, and should be %v", i, answers[i], all[:topK])
		}
	}
	fmt.Printf("%d queries answered rightly in %v\n", len(answers), elapsed.Round(time.Millisecond))
	return nil
}
