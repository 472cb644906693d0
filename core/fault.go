package core

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/order"
)

// FaultError is the error of every call after a kernel has faulted. It matches
// [ErrContextLost] and the driver's status.
type FaultError struct {
	// Kernels names those that were not known to have finished when the fault was
	// seen, on any stream of the device, the oldest first. One of them is at fault,
	// unless work that other code launched is. Waiting more often shortens the list.
	Kernels []string
	// Err is the error of the call that met the fault.
	Err error

	stacks string // where they were launched, in a test that uses package coretest
}

// maxNamedKernels is how many kernels the text of an error lists.
const maxNamedKernels = 12

// Error gives the status and the kernels.
func (e *FaultError) Error() string {
	if e == nil {
		return "<nil>"
	}
	if len(e.Kernels) == 0 {
		return fmt.Sprint(e.Err)
	}
	list := strings.Join(e.Kernels[:min(len(e.Kernels), maxNamedKernels)], ", ")
	if rest := len(e.Kernels) - maxNamedKernels; rest > 0 {
		list += fmt.Sprintf(" and %d more", rest)
	}
	return fmt.Sprintf("%v. Not known to have finished, oldest first: %s%s", e.Err, list, e.stacks)
}

// Unwrap returns Err.
func (e *FaultError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

// explain makes err, which may be nil, a [*FaultError] if it tells of a fault.
func (d *Device) explain(err error) error {
	if err == nil {
		return nil
	}
	return d.explainFailure(err)
}

func (d *Device) explainFailure(err error) error {
	if !errors.Is(err, ErrContextLost) || errors.As(err, new(*FaultError)) {
		return err
	}
	if d.fault.Load() == nil {
		var timelines []*order.Timeline
		for _, q := range d.streams.in(nil) {
			timelines = append(timelines, &q.timeline.Timeline)
		}
		d.fault.CompareAndSwap(nil, faultAmong(order.Unfinished(timelines), err))
	}
	fault := *d.fault.Load()
	fault.Err = err
	return &fault
}

func faultAmong(launches []order.Launch, err error) *FaultError {
	fault := &FaultError{Err: err}
	for i, l := range launches {
		kernel := l.Kernel.Value()
		if !slices.Contains(fault.Kernels, kernel) {
			fault.Kernels = append(fault.Kernels, kernel)
		}
		if from := l.From.String(); from != "" && i < maxNamedKernels {
			fault.stacks += fmt.Sprintf("\n%s was launched by\n%s", kernel, from)
		}
	}
	return fault
}
