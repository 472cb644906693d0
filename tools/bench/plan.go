package main

import (
	"fmt"
	"time"
)

// A side is one way to perform an operation.
type side string

const (
	sideGo       side = "Go"
	sideC        side = "C"
	sidePython   side = "Python"
	sideTwo      side = "Go with GOMAXPROCS=2"
	sideTenth    side = "Go at a tenth of the size"
	sideTyped    side = "Go, generated"
	sideProfiled side = "Go while profiled"
	sideEmpty    side = "an empty Go program"
)

// An operation is one row of the results. Its targets decide which sides run it.
type operation struct {
	name string
	request
	targets []target
}

const (
	small = 4 << 10 // the bytes in each buffer of the kernel
	block = 32      // the threads in its one block
	batch = 256     // calls in a sample: too few to fill the driver's queue
	large = 256 << 20
)

// launchInC has the Go worker run C's launches. Two processes differ by more than
// the margin of that target.
const launchInC = "launch-in-c"

// startUp is the one request that no worker serves.
const startUp = "start-up"

var (
	besideC      = target{Subject: sideGo, Baseline: sideC}
	besidePython = target{Subject: sideGo, Baseline: sidePython}
	beatsPython  = target{Subject: sideGo, Baseline: sidePython, Ratio: 1}
	noAllocs     = target{Subject: sideGo, NoAllocs: true}
)

func timesC(ratio float64) target { return target{Subject: sideGo, Baseline: sideC, Ratio: ratio} }

// plan lists the operations and the project's target for each.
func plan() []operation {
	var ops []operation
	add := func(r request, targets ...target) { ops = append(ops, operation{r.kind, r, targets}) }
	addSized := func(r request, targets ...target) {
		ops = append(ops, operation{r.kind + "/" + formatBytes(r.size), r, targets})
	}

	add(request{kind: "call", n: 10_000}, besideC)
	add(request{kind: "launch", n: batch}, timesC(1.05), beatsPython, noAllocs,
		target{Subject: sideTyped, Baseline: sideGo, Ratio: 1.02}, target{Subject: sideTyped, NoAllocs: true},
		target{Subject: sideProfiled, Baseline: sideGo, Ratio: 1, Slack: 3 * time.Microsecond})
	add(request{kind: "launch-switch", n: batch / 4}, besideC, noAllocs)
	add(request{kind: "launch-wait", n: batch}, timesC(1.15), beatsPython)
	add(request{kind: "launch-parallel", size: 16, n: 16 * 500}, timesC(1/0.9))
	add(request{kind: "record", n: batch}, besideC, besidePython, noAllocs)
	add(request{kind: "fill", n: batch}, besideC, besidePython, noAllocs)
	add(request{kind: "copy", n: batch}, besideC, besidePython, noAllocs)
	add(request{kind: "alloc", size: small, n: batch}, besideC, besidePython)
	add(request{kind: "graph-launch", size: 10, n: 32}, timesC(1.15), beatsPython, noAllocs)
	linear := target{Subject: sideGo, Baseline: sideTenth, Ratio: 1.5}
	add(request{kind: "graph-build", size: 10_000, n: 10_000}, timesC(2), beatsPython, linear)
	ops = append(ops, operation{"graph-build-large", request{kind: "graph-build", size: 100_000, n: 100_000}, []target{besideC, linear}})
	for _, kind := range []string{"cache-memory", "cache-disk"} {
		add(request{kind: kind, n: 20}, target{Subject: sideGo, Slack: time.Millisecond}, beatsPython)
	}
	add(request{kind: "metrics", n: 4}, besideC, beatsPython, noAllocs)
	add(request{kind: startUp, n: 1}, target{Subject: sideGo, Baseline: sideEmpty, Ratio: 1, Slack: time.Millisecond})

	for _, kind := range []string{"pinned-in", "pinned-out"} {
		addSized(request{kind: kind, size: small, n: batch}, besideC, besidePython, noAllocs)
		addSized(request{kind: kind, size: large, n: 2, drain: true}, timesC(1/0.97), beatsPython)
	}
	for _, size := range []int{4, 4 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20, large, 1 << 30} {
		for i, kind := range []string{"slice-in", "slice-out"} {
			targets := []target{besideC, {Subject: sideTwo, Baseline: sideC}, besidePython}
			if size == large {
				targets[0] = timesC([]float64{1.0 / 4, 1.0 / 2}[i])
			}
			addSized(request{kind: kind, size: size, n: min(max(32<<20/size, 1), 64), drain: true}, targets...)
		}
	}
	return ops
}

func formatBytes(n int) string {
	unit := 0
	for ; n >= 1024 && unit < 3; unit++ {
		n /= 1024
	}
	return fmt.Sprint(n, []string{"B", "KiB", "MiB", "GiB"}[unit])
}
