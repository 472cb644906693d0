package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/cuda"
)

// The poller is one goroutine, alive only while somebody waits, that asks the
// driver about every awaited event. A host function would be no substitute: the
// driver does not call it after a fault. Its pause between rounds grows with the
// time since a waiter last came or went.
const (
	minPause = 20 * time.Microsecond
	maxPause = time.Millisecond
)

// watch is an event in the poller's care.
type watch struct {
	event     awaitable
	result    chan error
	abandoned atomic.Bool
}

var poller = struct {
	sync.Mutex
	running  bool
	arrivals []*watch
	wake     chan struct{}
}{wake: make(chan struct{}, 1)}

func watchEvent(event awaitable) *watch {
	w := &watch{event: event, result: make(chan error, 1)}
	poller.Lock()
	defer poller.Unlock()
	poller.arrivals = append(poller.arrivals, w)
	if !poller.running {
		poller.running = true
		go poll()
	}
	select {
	case poller.wake <- struct{}{}:
	default:
	}
	return w
}

// abandon releases the event, once the poller has stopped asking about it.
func (w *watch) abandon() {
	w.abandoned.Store(true)
	go func() {
		<-w.result
		w.event.release()
	}()
}

func poll() {
	var watches []*watch
	round := pollRound{events: map[awaitable]bool{}, streams: map[*timeline]uint64{}}
	for lastChange := time.Now(); ; {
		before := len(watches)
		if watches = takeArrivals(watches); len(watches) == 0 {
			return
		}
		start, asked := time.Now(), len(watches)
		clear(round.events)
		clear(round.streams)
		watches = slices.DeleteFunc(watches, round.finish)
		if asked != before || asked != len(watches) {
			lastChange = time.Now()
		}
		// However many wait, a poller that finds nothing uses a quarter of a core at most.
		switch pause := max(min(time.Since(lastChange)/4, maxPause), minPause); {
		case len(watches) == 0:
		case pause < maxPause:
			nap(pause)
		default:
			select {
			case <-time.After(max(pause, 3*time.Since(start))):
			case <-poller.wake:
			}
		}
	}
}

// takeArrivals adds the new watches. If there are none at all, the poller must return.
func takeArrivals(watches []*watch) []*watch {
	poller.Lock()
	defer poller.Unlock()
	watches = append(watches, poller.arrivals...)
	poller.arrivals = nil
	poller.running = len(watches) > 0
	return watches
}

// pollRound is what one round has found not to be done, and so need not ask again.
type pollRound struct {
	events  map[awaitable]bool
	streams map[*timeline]uint64 // the serial of the first marker that is not done
}

// finish gives w its result if there is one, and reports whether it did.
func (r pollRound) finish(w *watch) bool {
	var err error
	if !w.abandoned.Load() {
		if err = r.query(w.event); notReady(err) {
			return false
		}
	}
	w.result <- err
	return true
}

func (r pollRound) query(event awaitable) (err error) {
	m, _ := event.(*marker)
	if m == nil || m.timeline == nil {
		if r.events[event] {
			return cuda.ErrNotReady
		}
		err = event.query()
		r.events[event] = notReady(err)
		return err
	}
	if first, found := r.streams[m.timeline]; found && m.serial >= first {
		return cuda.ErrNotReady
	}
	if err = m.query(); notReady(err) {
		r.streams[m.timeline] = m.serial
	}
	return err
}
