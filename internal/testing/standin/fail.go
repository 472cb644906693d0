package standin

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
)

// Fail makes the next call with a name or symbol return status.
//
// A call that is made to fail does nothing, unless its job is to give something
// up, as cuMemFree and cuCtxPopCurrent do. That takes effect all the same.
func (d *Driver) Fail(name string, status cuda.Result) { d.fail(name, 0, 1, status) }

// FailAlways is [Driver.Fail] for every such call until [Driver.Heal].
func (d *Driver) FailAlways(name string, status cuda.Result) { d.fail(name, 0, math.MaxInt, status) }

// FailNth is [Driver.Fail] for the nth such call from now, counting from 1. The
// empty name counts every call.
func (d *Driver) FailNth(name string, n int, status cuda.Result) { d.fail(name, n-1, 1, status) }

func (d *Driver) fail(name string, skip, times int, status cuda.Result) {
	d.set("fail", uintptr(cString(name)), uintptr(skip), uintptr(times), uintptr(status))
}

// Heal cancels all failures that are still to come. It returns the symbol of the
// last call that was made to fail since the previous Heal, or "".
func (d *Driver) Heal() string { return d.Text("heal") }

// Spare runs fn, during which no call is failed or counted towards a failure. It
// suits a Close that cannot free without a call that the test might fail first.
func (d *Driver) Spare(fn func() error) error {
	d.set("spare", 1)
	defer d.set("spare", 0)
	return fn()
}

// FailEach runs op with its first driver call failing, then its second, and so
// on until op no longer makes that many. op closes whatever it makes, and
// returns every error that it meets.
//
// Each run must report the failure, as an error from op or as a warning, unless
// the call's name is among absorbed. It must leak no handle and cause no
// violation. Last, op must succeed when nothing fails.
//
// All this is done twice. The first round fails the calls that set things up on
// first use, and so may keep handles. FailEach replaces the warning handler.
func (d *Driver) FailEach(op func() error, absorbed ...string) {
	d.t.Helper()
	for _, problem := range d.sweep(op, absorbed) {
		d.t.Error(problem)
	}
}

// Injected is the status of the calls that [Driver.FailEach] fails.
const Injected = cuda.ErrOperatingSystem

func (d *Driver) sweep(op func() error, absorbed []string) (problems []string) {
	d.t.Helper()
	var warned atomic.Bool
	life.SetWarningHandler(func(err error) {
		if errors.Is(err, Injected) {
			warned.Store(true)
		}
	})
	defer life.SetWarningHandler(nil)

	for _, warm := range []bool{false, true} {
		for n := 1; ; n++ {
			before := d.Live()
			warned.Store(false)
			d.FailNth("", n, Injected)
			err := op()
			failed := d.Heal()

			found := d.Violations()
			switch {
			case failed == "" && err != nil:
				found = append(found, fmt.Sprintf("the operation failed: %v", err))
			case failed == "" && n == 1 && !warm:
				found = append(found, "the operation makes no driver call")
			case failed == "" || errors.Is(err, Injected):
			case err != nil:
				found = append(found, fmt.Sprintf("the error does not match the driver's status: %v", err))
			case !slices.Contains(absorbed, functionName(failed)) && !eventually(time.Second, warned.Load):
				found = append(found, "the failure was not reported")
			}
			if warm {
				for _, h := range d.Leaks(before) {
					found = append(found, "leaked "+h.String())
				}
			}
			for _, problem := range found {
				problems = append(problems, fmt.Sprintf("with call %d (%s) failing: %s", n, failed, problem))
			}
			if failed == "" {
				break
			}
		}
	}
	return problems
}
