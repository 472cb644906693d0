package order

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
)

// Supervisor tracks work that can fail with no error from the driver, such as a collective: any
// work that uses one of its resources. After [Supervisor.Fail], that work and all that depends on
// it is "spoilt": it may have left wrong values, and waits for it return the failure.
type Supervisor struct {
	// Stop is for a waiter that gives up on the work. It is set before the first Add.
	Stop func(cause error)

	// mu guards the rest.
	resources map[*History]func() (open bool)
	cause     error
	reported  bool
	streams   map[*Timeline]Position // the work after the position is spoilt
	memory    map[*History]bool
}

var (
	// supervisors has those with a resource or with a failure that still counts. The
	// slice is replaced, under mu, and never changed.
	supervisors atomic.Pointer[[]*Supervisor]
	// failures is how many of them have failed.
	failures atomic.Int32
)

func allSupervisors() []*Supervisor {
	if all := supervisors.Load(); all != nil {
		return *all
	}
	return nil
}

// Add puts a resource in s's care. open reports whether its owner still has it.
func (s *Supervisor) Add(resource *History, open func() bool) {
	mu.Lock()
	defer mu.Unlock()
	if s.resources == nil {
		s.resources = map[*History]func() bool{}
	}
	s.resources[resource] = open
	if all := allSupervisors(); !slices.Contains(all, s) {
		publish(append(slices.Clone(all), s))
	}
}

// Remove forgets a resource that no work can use any more.
func (s *Supervisor) Remove(resource *History) {
	mu.Lock()
	defer mu.Unlock()
	delete(s.resources, resource)
	publish(slices.Clone(allSupervisors()))
}

// publish replaces the list of supervisors with all, less those that have neither a resource nor a
// failure to report.
func publish(all []*Supervisor) {
	all = slices.DeleteFunc(all, func(s *Supervisor) bool { return len(s.resources) == 0 && !s.counts() })
	var failed int32
	for _, s := range all {
		if s.cause != nil {
			failed++
		}
	}
	failures.Store(failed)
	supervisors.Store(&all)
}

// counts reports whether s has a failure that waits must still report. They stop once the failure
// has been returned to a caller and every resource of s is closed.
func (s *Supervisor) counts() bool {
	if len(s.streams) == 0 {
		return false
	}
	for _, open := range s.resources {
		if open() {
			return true
		}
	}
	return !s.reported
}

// Supervisors returns those that a wait which begins now has to ask when it ends.
func Supervisors() []*Supervisor {
	if failures.Load() == 0 {
		return allSupervisors()
	}
	mu.Lock()
	defer mu.Unlock()
	return slices.DeleteFunc(slices.Clone(allSupervisors()), func(s *Supervisor) bool { return s.cause != nil && !s.counts() })
}

// unfinished returns the timelines on which s's work is not known to be done.
func (s *Supervisor) unfinished() (timelines []*Timeline) {
	for h := range s.resources {
		h.conflicts(span{0, math.MaxUint64, Lifetime}, nil, func(p Point) {
			if p.Timeline.Capture == nil {
				timelines = append(timelines, p.Timeline)
			}
		})
	}
	return timelines
}

// behind reports whether t is one of timelines or waits for unfinished work on one.
func (t *Timeline) behind(timelines []*Timeline) bool {
	return slices.Contains(timelines, t) || slices.ContainsFunc(t.follows, func(p Point) bool {
		return !p.Done() && slices.Contains(timelines, p.Timeline)
	})
}

// GiveUp is for a waiter that has given up on work. It stops the supervisors whose work that waits for.
func GiveUp(asked []*Supervisor, work []Point, cause error) {
	for _, s := range asked {
		if s.Stop != nil && s.delays(work) {
			s.Stop(cause)
		}
	}
}

func (s *Supervisor) delays(work []Point) bool {
	mu.Lock()
	defer mu.Unlock()
	unfinished := s.unfinished()
	return slices.ContainsFunc(work, func(p Point) bool { return !p.Done() && p.Timeline.behind(unfinished) })
}

// Fail marks as spoilt the unfinished work on the streams that have s's work, and on the streams in
// all that wait for them. Only the first call has an effect.
func (s *Supervisor) Fail(cause error, all []*Timeline) {
	mu.Lock()
	defer mu.Unlock()
	if s.cause != nil {
		return
	}
	s.cause, s.streams, s.memory = cause, map[*Timeline]Position{}, map[*History]bool{}
	unfinished := s.unfinished()
	for _, t := range slices.Concat(unfinished, all) {
		if t.behind(unfinished) {
			s.streams[t] = t.completed.Load()
		}
	}
	publish(slices.Clone(allSupervisors()))
}

// Err returns the cause of the failure, if there is one, and notes that someone
// has been told.
func (s *Supervisor) Err() error {
	mu.Lock()
	defer mu.Unlock()
	return s.report()
}

func (s *Supervisor) report() error {
	if s.cause != nil && !s.reported {
		s.reported = true
		publish(slices.Clone(allSupervisors()))
	}
	return s.cause
}

// Check is [Supervisor.Err] if any of work is spoilt, and otherwise returns nil.
func (s *Supervisor) Check(work []Point) error {
	mu.Lock()
	defer mu.Unlock()
	if slices.ContainsFunc(work, s.spoilt) {
		return s.report()
	}
	return nil
}

func (s *Supervisor) spoilt(p Point) bool {
	last, found := s.streams[p.Timeline]
	return found && p.Position > last
}

// spoil notes that the work which t is given from now on is spoilt.
func (s *Supervisor) spoil(t *Timeline) {
	if _, found := s.streams[t]; !found {
		s.streams[t] = t.submitted.Load()
	}
}

// wrote reports whether spoilt work has written to any part of h.
func (s *Supervisor) wrote(h *History) bool {
	found := s.memory[h] || slices.ContainsFunc(h.recent, func(e entry) bool { return e.access == 0 && s.spoilt(e.Point) })
	if h.older != nil {
		for _, e := range h.older[0].streams {
			found = found || s.spoilt(e.Point)
		}
	}
	if found {
		s.memory[h] = true // since h drops the uses that are done
	}
	return found
}

// admit refuses an operation on a resource that has failed, and spoils t if the
// operation uses memory that spoilt work wrote.
func (t *Timeline) admit(uses []Use) error {
	for _, s := range allSupervisors() {
		if s.cause == nil {
			continue
		}
		counts := s.counts()
		for i := range uses {
			h, u := uses[i].resolve()
			if s.resources[h] != nil {
				return s.report()
			}
			if counts && s.wrote(h) && u.access&Lifetime == 0 && t.Capture == nil {
				s.spoil(t)
			}
		}
	}
	return nil
}

// inherit spoils t if it now waits for spoilt work.
func (t *Timeline) inherit(c Clock) {
	for _, s := range allSupervisors() {
		if s.counts() && slices.ContainsFunc(c, s.spoilt) {
			s.spoil(t)
		}
	}
}

// check returns the failures that have spoilt u's memory.
func (u Use) check(asked []*Supervisor) (err error) {
	if u.History == nil || len(asked) == 0 {
		return nil
	}
	mu.Lock()
	defer mu.Unlock()
	h, _ := u.resolve()
	for _, s := range asked {
		if s.wrote(h) {
			err = errors.Join(err, s.report())
		}
	}
	return err
}
