package profile

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	topKernels = 10
	nameWidth  = 80
)

// WriteSummary writes a short table for a terminal: how much of the time each GPU was
// idle, the ten kernels that took longest, and the rates of copies and fills.
func (p *Profile) WriteSummary(w io.Writer) error {
	if err := p.checkWrite(w); err != nil {
		return err
	}
	var b strings.Builder
	if len(p.Busy) == 0 {
		fmt.Fprintf(&b, "No GPU work in %s\n", formatTime(p.Duration))
	}
	for _, device := range slices.Sorted(maps.Keys(p.Busy)) {
		busy := p.Busy[device]
		fmt.Fprintf(&b, "GPU %d: busy for %s of %s, idle %.1f%%\n", device, formatTime(busy), formatTime(p.Duration), 100-percent(busy, p.Duration))
	}
	kernels, transfers, all := p.totalsByName()
	if len(kernels) > topKernels+1 {
		rest := Sample{Name: fmt.Sprintf("%d other kernels", len(kernels)-topKernels)}
		for _, s := range kernels[topKernels:] {
			rest.add(s)
		}
		kernels = append(kernels[:topKernels], rest)
	}
	if len(kernels) > 0 {
		fmt.Fprintf(&b, "\n%9s %6s %8s %10s  %s\n", "time", "share", "count", "mean", "kernel")
	}
	for _, s := range kernels {
		fmt.Fprintf(&b, "%9s %5.1f%% %8d %10s  %s\n", formatTime(s.Time), percent(s.Time, all), s.Count,
			formatTime(s.Time/time.Duration(max(s.Count, 1))), shorten(s.Name, nameWidth))
	}
	if len(transfers) > 0 {
		fmt.Fprintf(&b, "\n%9s %6s %8s %10s %12s\n", "time", "share", "count", "bytes", "rate")
	}
	for _, s := range transfers {
		fmt.Fprintf(&b, "%9s %5.1f%% %8d %10s %7.1f GB/s  %s\n", formatTime(s.Time), percent(s.Time, all), s.Count,
			formatBytes(s.Bytes), float64(s.Bytes)/float64(max(s.Time, 1)), s.Name)
	}
	if p.Dropped != (Dropped{}) {
		fmt.Fprintf(&b, "\nDropped %v\n", p.Dropped)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// totalsByName adds up the samples over stacks and devices, the longest first.
func (p *Profile) totalsByName() (kernels, transfers []Sample, all time.Duration) {
	totals := map[workName]Sample{}
	for _, s := range p.Samples {
		total := totals[workName{s.Kind, s.Name}]
		total.Kind, total.Name = s.Kind, s.Name
		total.add(s)
		totals[workName{s.Kind, s.Name}], all = total, all+s.Time
	}
	for _, s := range slices.SortedFunc(maps.Values(totals), longestFirst) {
		if s.Kind == Kernel {
			kernels = append(kernels, s)
		} else {
			transfers = append(transfers, s)
		}
	}
	return kernels, transfers, all
}

func longestFirst(a, b Sample) int {
	return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name))
}

func (s *Sample) add(more Sample) {
	s.Count, s.Time, s.Bytes = s.Count+more.Count, s.Time+more.Time, s.Bytes+more.Bytes
}

func percent(part, whole time.Duration) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
