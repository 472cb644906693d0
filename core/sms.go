package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
)

// SMs is a set of a device's streaming multiprocessors. It is plain data that
// reserves nothing, so a split can be tried and dropped. The zero value is empty.
type SMs struct {
	dev      *Device
	resource cuda.DevResource
}

// SMGroup asks [SMs.Split] for one group.
type SMGroup struct {
	// Count is the number of SMs. Zero lets the driver choose. If all groups
	// have the same Count and no other field, it is rounded up to what the
	// hardware allows; any other split is exact and needs CUDA 13.1.
	Count int
	// Coscheduled is how many SMs must be able to run one cluster together, and
	// PreferredCoscheduled a larger number to try for. Zero is the device's
	// default. They need CUDA 13.1.
	Coscheduled, PreferredCoscheduled int
	// Backfill lets SMs that are not co-scheduled make up Count. It needs CUDA 13.1.
	Backfill bool
}

// SMs returns all the multiprocessors of the device.
func (d *Device) SMs() (SMs, error) {
	if err := d.usable(); err != nil {
		return SMs{}, err
	}
	return d.readSMs(d.readResource)
}

// SMs returns the multiprocessors that the context's kernels run on.
func (c *Context) SMs() (SMs, error) {
	if err := c.acquire(); err != nil {
		return SMs{}, err
	}
	defer c.ref.Release()
	return c.dev.readSMs(c.readResource)
}

func (d *Device) readSMs(read resourceReader) (SMs, error) {
	s := SMs{dev: d}
	if err := read(&s.resource, cuda.DevResourceTypeSM); err != nil {
		return SMs{}, err
	}
	return s, nil
}

// Count returns the number of multiprocessors.
func (s SMs) Count() int {
	if s.resource.Type != cuda.DevResourceTypeSM {
		return 0
	}
	return int(s.resource.SM().SMCount)
}

// MinGroup returns the size of the smallest group that s can be split into.
func (s SMs) MinGroup() int { return s.granularity(s.resource.SM().MinSMPartitionSize) }

// Alignment returns the number of co-scheduled SMs that group sizes are a
// multiple of by default.
func (s SMs) Alignment() int { return s.granularity(s.resource.SM().SMCoscheduledAlignment) }

// Backfilled reports whether s was split off with [SMGroup.Backfill].
func (s SMs) Backfilled() bool {
	return s.Count() > 0 && s.dev.machine.version.AtLeast(13, 1) &&
		s.resource.SM().Flags&uint32(cuda.DevSMResourceGroupBackfill) != 0
}

// granularity returns what the driver reported, which CUDA 12 does not.
func (s SMs) granularity(reported uint32) int {
	switch {
	case s.Count() == 0:
		return 0
	case s.dev.machine.version.AtLeast(13, 0):
		return int(reported)
	case s.dev.ComputeCapability().AtLeast(9, 0):
		return 8
	}
	return 2
}

// Split divides s into one disjoint set for each group, and the rest, which may
// be empty. s must come from [Device.SMs] or [Context.SMs].
func (s SMs) Split(groups ...SMGroup) (parts []SMs, rest SMs, err error) {
	if err := s.dev.usable(); err != nil {
		return nil, SMs{}, err
	}
	if err := s.checkSplit(groups); err != nil {
		return nil, SMs{}, fmt.Errorf("split %d SMs: %w", s.Count(), err)
	}
	split := s.splitEvenly
	if slices.ContainsFunc(groups, func(g SMGroup) bool { return g != SMGroup{Count: groups[0].Count} }) {
		split = s.splitStructured
	}
	results := make([]cuda.DevResource, len(groups))
	rest.dev = s.dev
	if err := split(groups, results, &rest.resource); err != nil {
		return nil, SMs{}, fmt.Errorf("split %d SMs, in multiples of %d, as %+v: %w", s.Count(), s.Alignment(), groups, err)
	}
	for _, resource := range results {
		parts = append(parts, SMs{s.dev, resource})
	}
	return parts, rest, nil
}

func (s SMs) checkSplit(groups []SMGroup) error {
	if len(groups) == 0 {
		return errors.New("no groups were asked for")
	}
	total := 0
	for i, g := range groups {
		if min(g.Count, g.Coscheduled, g.PreferredCoscheduled) < 0 || max(g.Count, g.Coscheduled, g.PreferredCoscheduled) > s.Count() {
			return fmt.Errorf("group %d, %+v, has a count that is out of range", i, g)
		}
		total += max(g.Count, 1)
	}
	if total > s.Count() {
		return fmt.Errorf("the groups need %d", total)
	}
	return nil
}

func (s SMs) splitEvenly(groups []SMGroup, results []cuda.DevResource, rest *cuda.DevResource) error {
	made := uint32(len(groups))
	if err := cuda.DevSMResourceSplitByCount(&results[0], &made, &s.resource, rest, 0, uint32(groups[0].Count)); err != nil {
		return err
	}
	if int(made) < len(groups) {
		return fmt.Errorf("only %d such groups fit: %w", made, cuda.ErrInvalidResourceConfiguration)
	}
	return nil
}

func (s SMs) splitStructured(groups []SMGroup, results []cuda.DevResource, rest *cuda.DevResource) error {
	if v := s.dev.machine.version; !v.AtLeast(13, 1) {
		return unsupported.Errorf("unequal groups and co-scheduling need CUDA 13.1, but the driver supports %v", v)
	}
	params := make([]cuda.DevSMResourceGroupParams, len(groups))
	for i, g := range groups {
		params[i].SMCount = uint32(g.Count)
		params[i].CoscheduledSMCount = uint32(g.Coscheduled)
		params[i].PreferredCoscheduledSMCount = uint32(g.PreferredCoscheduled)
		if g.Backfill {
			params[i].Flags = uint32(cuda.DevSMResourceGroupBackfill)
		}
	}
	return cuda.DevSMResourceSplit(&results[0], uint32(len(groups)), &s.resource, rest, 0, &params[0])
}
