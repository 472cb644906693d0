package core

import (
	"sync"
	"sync/atomic"
)

// streamSet is the streams of a device that are open or have work left.
type streamSet struct {
	mu    sync.Mutex
	all   map[*queue]bool
	count atomic.Int32 // without the default streams
}

func (s *streamSet) add(q *queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[*queue]bool{}
	}
	s.all[q] = true
	if !isDefault(q.handle) {
		s.count.Add(1)
	}
}

func (s *streamSet) remove(q *queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, q)
	if !isDefault(q.handle) {
		s.count.Add(-1)
	}
}

func (s *streamSet) several() bool { return s.count.Load() > 1 }

// in returns the streams of c, which for a primary context include those of its
// green contexts, or for nil all.
func (s *streamSet) in(c *contextState) (queues []*queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for q := range s.all {
		if c == nil || q.context == c || c.isPrimary() && q.context.green != 0 {
			queues = append(queues, q)
		}
	}
	return queues
}
