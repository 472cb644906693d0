package profile

import (
	"encoding/binary"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/core"
)

// site is a Go stack that submits work, together with its goroutine's labels.
type site struct {
	stack  []Frame
	labels map[string]string
}

// noSite is the number of the empty site.
const noSite = 0

func (p *Profile) site(number uint16) site {
	if int(number) >= len(p.sites) {
		return site{}
	}
	return p.sites[number]
}

// sites numbers the sites of a recording, from 1.
type sites struct {
	mu      sync.RWMutex
	numbers map[string]uint16 // by the bytes of the stack, and then of the labels
	list    []rawSite
	bytes   int // of the keys
	dropped atomic.Int64
}

type rawSite struct {
	stack  []uintptr
	labels []string // keys and values in turn
}

// The limits on sites. A label can be different for each request, so the last
// quarter of each is kept for stacks without their labels.
const (
	maxSites     = math.MaxUint16
	maxSiteBytes = 16 << 20
	maxDepth     = 64
)

// here returns the number of the calling goroutine's site.
func (s *sites) here() uint32 {
	var pcs [maxDepth]uintptr
	var labels [16]string
	return uint32(s.number(pcs[:runtime.Callers(3, pcs[:])], appendLabels(labels[:0])))
}

func (s *sites) number(stack []uintptr, labels []string) uint16 {
	var room [1024]byte
	key := append(append(room[:0], byte(len(stack))), stackBytes(stack)...)
	for _, text := range labels {
		key = append(binary.AppendUvarint(key, uint64(len(text))), text...)
	}
	s.mu.RLock()
	number := s.numbers[string(key)]
	s.mu.RUnlock()
	if number == noSite {
		number = s.add(key, stack, labels)
	}
	if number == noSite {
		if len(labels) > 0 {
			number = s.number(stack, nil)
		}
		if number != noSite || len(labels) == 0 { // or else it has been counted
			s.dropped.Add(1)
		}
	}
	return number
}

func stackBytes(stack []uintptr) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(stack))), len(stack)*int(unsafe.Sizeof(uintptr(0))))
}

// add returns noSite if there is no room.
func (s *sites) add(key []byte, stack []uintptr, labels []string) uint16 {
	s.mu.Lock()
	defer s.mu.Unlock()
	quarters := 4
	if len(labels) > 0 {
		quarters = 3
	}
	number := s.numbers[string(key)]
	if number != noSite || len(s.list) >= maxSites*quarters/4 || s.bytes+len(key) > maxSiteBytes*quarters/4 {
		return number
	}
	if s.numbers == nil {
		s.numbers = map[string]uint16{}
	}
	kept := rawSite{append([]uintptr(nil), stack...), make([]string, len(labels))}
	for i, text := range labels {
		kept.labels[i] = strings.Clone(text) // which may be part of something large
	}
	s.list, s.bytes = append(s.list, kept), s.bytes+len(key)
	s.numbers[string(key)] = uint16(len(s.list))
	return uint16(len(s.list))
}

// resolve returns the sites by number, and how many operations there was no room for.
func (s *sites) resolve() (all []site, dropped int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all = make([]site, 1+len(s.list))
	stacks := stackCache{}
	for i, raw := range s.list {
		resolved := &all[1+i]
		resolved.stack = stacks.frames(raw.stack)
		if len(raw.labels) > 0 {
			resolved.labels = map[string]string{}
		}
		for pair := range slices.Chunk(raw.labels, 2) {
			resolved.labels[printable(pair[0])] = printable(pair[1])
		}
	}
	return all, s.dropped.Load()
}

// stackCache has the frames of stacks, by their bytes.
type stackCache map[string][]Frame

// frames returns a stack from its call into package core or graph outwards.
func (c stackCache) frames(pcs []uintptr) []Frame {
	stack, known := c[string(stackBytes(pcs))]
	if known {
		return stack
	}
	for frames, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		if f, more = frames.Next(); f.Function != "runtime.goexit" {
			stack = append(stack, Frame{printable(f.Function), printable(f.File), f.Line})
		}
	}
	for len(stack) > 1 && isPlumbing(stack[0]) && isPlumbing(stack[1]) {
		stack = stack[1:]
	}
	c[string(stackBytes(pcs))] = stack
	return stack
}

var module = strings.TrimSuffix(reflect.TypeFor[core.Stream]().PkgPath(), "core")

// isPlumbing reports whether f is in one of the packages that all work passes through.
func isPlumbing(f Frame) bool {
	name, ours := strings.CutPrefix(f.Function, module)
	return ours && slices.ContainsFunc([]string{"core.", "graph.", "core/profile.", "core/internal/", "internal/bridge."},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
