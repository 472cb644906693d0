// Bench times the same operations from Go, from C and from Python's cuda.core,
// by turns in one run on the first GPU, and says which targets are met.
// docs/benchmarks.md describes the method.
//
//	bench [-run REGEXP] [-json FILE] [-svg FILE]
//	bench -from FILE -svg FILE
//
// A missed target is a result and not a failure. The exit status is 1 only if
// Go could not perform an operation.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"
)

// workerVariable makes this program the Go worker, and names the shared folder.
const workerVariable = "PURECUDA_BENCH_WORKER"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if dir := os.Getenv(workerVariable); dir != "" {
		err = serve(dir, os.Stdin, os.Stdout)
	} else {
		err = run(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	filter := flag.String("run", "", "measure only the operations that match this `regexp`")
	budget := flag.Duration("time", 700*time.Millisecond, "how long to spend on each operation")
	python := flag.String("python", "python3", "the Python `program` that has cuda.core and pynvml")
	jsonPath := flag.String("json", "", "write the results to this `file`")
	svgPath := flag.String("svg", "", "write a chart to this `file`")
	from := flag.String("from", "", "measure nothing, and take the results from this JSON `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; -run selects operations", flag.Arg(0))
	}

	var r *report
	var err error
	if *from != "" {
		r, err = readReport(*from)
	} else {
		r, err = benchmark(ctx, *filter, *budget, *python)
	}
	if err != nil {
		return err
	}
	fmt.Print(r.table())
	if *jsonPath != "" {
		data, encodeErr := json.MarshalIndent(r, "", " ")
		err = errors.Join(encodeErr, os.WriteFile(*jsonPath, append(data, '\n'), 0o666))
	}
	if *svgPath != "" {
		err = errors.Join(err, os.WriteFile(*svgPath, []byte(r.chart()), 0o666))
	}
	if slices.ContainsFunc(r.Rows, func(row row) bool { return row.Errors[sideGo] != "" }) {
		err = errors.Join(err, errors.New("some operations failed in Go"))
	}
	return err
}

func readReport(path string) (*report, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseReport(data)
}

func benchmark(ctx context.Context, filter string, budget time.Duration, python string) (*report, error) {
	selected, err := regexp.Compile(filter)
	if err != nil {
		return nil, err
	}
	var ops []operation
	var names []string
	for _, op := range slices.Concat(plan(), algoPlan(), mathPlan()) {
		names = append(names, op.name)
		if selected.MatchString(op.name) {
			ops = append(ops, op)
		}
	}
	if len(ops) == 0 {
		return nil, fmt.Errorf("no operation matches %q; they are %v", filter, names)
	}

	t, err := startWorkers(ctx, python)
	if err != nil {
		return nil, err
	}
	defer t.close()
	r := &report{Format: reportFormat, Machine: t.machine}
	for _, op := range ops {
		r.Rows = append(r.Rows, measure(op, budget, func(s side, req request) (sample, error) { return t.sample(ctx, s, req) }))
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	r.Sides = t.describe()
	return r, nil
}
