package graph

import (
	"errors"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/life"
)

// launchSite is a held stream that was launched on, or zero. The driver runs an
// executable's launches in order, so the latest one's stream stands for them all.
type launchSite struct {
	ref   *life.Ref
	queue bridge.Queue
}

func (s launchSite) hold() launchSite {
	if s.ref != nil {
		s.ref.Hold()
	}
	return s
}

func (s launchSite) release() {
	if s.ref != nil {
		s.ref.Release()
	}
}

// launch is one call of Launch. It is pooled, with its method value, so that
// nothing is allocated.
type launch struct {
	executable *executable
	queue      bridge.Queue
	site       launchSite // not held
	previous   launchSite // to release afterwards
	enqueue    func(stream uintptr, capturing bool) error
}

var launches = sync.Pool{New: func() any {
	l := new(launch)
	l.enqueue = l.run
	return l
}}

var errExecInCapture = bridge.NotCapturable("launching or uploading an executable graph", "add its definition with Builder.AddChild")

// Launch adds a run of the graph to stream. It does not wait and allocates nothing.
// The run also waits for the executable's earlier launches, on any stream.
func (e *Exec) Launch(stream *core.Stream) error {
	launched, err := e.relaunch(bridge.Of[bridge.Stream](stream))
	if !launched {
		err = e.launch(stream)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cuda.ErrInvalidValue) && !e.executable.options.AutoFree:
		return fmt.Errorf("launch a graph (if it leaves memory allocated, instantiate it with AutoFree): %w", err)
	}
	return fmt.Errorf("launch a graph: %w", err)
}

// relaunch repeats a launch on the same stream, which may be nil, without taking
// holds: the executable has one on the stream, and is destroyed under its lock.
func (e *Exec) relaunch(s *bridge.Stream) (launched bool, err error) {
	if s == nil || !e.state().Usable() || cthread.InCallback() {
		return false, nil
	}
	x := e.executable
	x.mu.Lock()
	if e.state().Usable() && s.Usable() && x.latest.ref == s.Ref && len(x.callbacks) == 0 && s.Queue.EnterExpress() {
		err = cuda.GraphLaunch(x.handle, cuda.Stream(s.Value))
		s.Queue.LeaveExpress()
		launched = err == nil || !errors.Is(err, cuda.ErrInvalidContext)
	}
	x.mu.Unlock()
	return launched, err
}

func (e *Exec) launch(stream *core.Stream) error {
	x, err := e.acquire()
	if err != nil {
		return err
	}
	defer e.release()
	s := bridge.Of[bridge.Stream](stream)
	if s == nil {
		return life.Closed("stream")
	}
	if err := s.Acquire("stream"); err != nil {
		return err
	}
	defer s.Ref.Release()
	l := launches.Get().(*launch)
	l.executable, l.queue, l.site = x, s.Queue, launchSite{s.Ref, s.Queue}
	if cuda.Stream(s.Value) == cuda.StreamPerThread {
		// Another thread cannot ask about that stream, but the legacy one waits for it.
		l.site.queue = bridge.Of[bridge.Stream](stream.Context().LegacyStream()).Queue
	}
	err = s.Queue.Submit(nil, l.enqueue)
	l.previous.release()
	*l = launch{enqueue: l.enqueue}
	launches.Put(l)
	return err
}

func (l *launch) run(stream uintptr, capturing bool) error {
	if capturing {
		return errExecInCapture
	}
	x := l.executable
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, callbacks := range x.callbacks {
		for _, f := range callbacks {
			f.ReportTo(l.queue.Panics())
		}
	}
	if err := cuda.GraphLaunch(x.handle, cuda.Stream(stream)); err != nil {
		return err
	}
	if x.latest != l.site {
		l.previous, x.latest = x.latest, l.site.hold()
	}
	return nil
}

// Upload sends the executable to the GPU in stream order without running it, which
// its first launch would otherwise do. It does not wait.
func (e *Exec) Upload(stream *core.Stream) error {
	x, err := e.acquire()
	if err != nil {
		return err
	}
	defer e.release()
	if err := bridge.Submit(stream, nil, func(stream uintptr, capturing bool) error {
		if capturing {
			return errExecInCapture
		}
		x.mu.Lock()
		defer x.mu.Unlock()
		return cuda.GraphUpload(x.handle, cuda.Stream(stream))
	}); err != nil {
		return fmt.Errorf("upload a graph: %w", err)
	}
	return nil
}
