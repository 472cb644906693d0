package profile

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/life"
)

// WritePprof writes the samples for go tool pprof, with each kernel, copy or fill as
// a function that its Go stack called.
//
// The values are gpu_time, which is the default, count, and copied, in bytes. Beside
// the goroutine's labels each sample has "gpu", the device's ordinal.
func (p *Profile) WritePprof(w io.Writer) error {
	if err := p.checkWrite(w); err != nil {
		return err
	}
	b := newPprofBuilder(p.Start,
		&pprof.ValueType{Type: "count", Unit: "count"},
		&pprof.ValueType{Type: "copied", Unit: "bytes"},
		&pprof.ValueType{Type: "gpu_time", Unit: "nanoseconds"})
	b.profile.DurationNanos = int64(p.Duration)
	if p.Dropped != (Dropped{}) {
		b.profile.Comments = []string{"Dropped " + p.Dropped.String()}
	}
	for _, s := range p.Samples {
		stack := append([]Frame{{Function: s.Name}}, s.Stack...)
		if len(s.Stack) == 0 {
			stack = append(stack, Frame{Function: "[no Go stack]"})
		}
		labels := map[string][]string{"gpu": {strconv.Itoa(s.Device)}}
		for key, value := range s.Labels {
			labels[key] = []string{value}
		}
		var copied int64
		if s.Kind == Copy {
			copied = s.Bytes
		}
		b.add(stack, labels, s.Count, copied, int64(s.Time))
	}
	return b.write(w)
}

// ErrNotTracking is the error of [WriteMemory] before [core.TrackResources].
var ErrNotTracking = errors.New("memory is not being tracked; call core.TrackResources before allocating any")

// WriteMemory writes, for go tool pprof, the buffers and texture arrays that hold
// memory now, each on the stack that made it. It needs no recording and no CUPTI, but
// knows only of those made since [core.TrackResources] was called.
//
// The values are gpu_space, which is the default and has device and managed memory,
// host_space and objects. The label "memory" is the [core.MemoryKind]. The sizes are
// those asked for, without what a pool keeps in reserve.
func WriteMemory(w io.Writer) error {
	if w == nil {
		return errNilWriter
	}
	if !life.Tracking() {
		return ErrNotTracking
	}
	b := newPprofBuilder(time.Now(),
		&pprof.ValueType{Type: "objects", Unit: "count"},
		&pprof.ValueType{Type: "host_space", Unit: "bytes"},
		&pprof.ValueType{Type: "gpu_space", Unit: "bytes"})
	stacks := stackCache{}
	for _, a := range life.Records() {
		if a.Kind == "" {
			continue
		}
		host, gpu := int64(a.Bytes), int64(0)
		if a.Kind == core.DeviceMemory.String() || a.Kind == core.ManagedMemory.String() {
			host, gpu = gpu, host
		}
		b.add(stacks.frames(a.Stack.PCs()), map[string][]string{"memory": {a.Kind}}, 1, host, gpu)
	}
	b.profile = b.profile.Compact() // which adds up equal samples
	return b.write(w)
}

// pprofBuilder makes a profile that needs no binary to be read.
type pprofBuilder struct {
	profile   *pprof.Profile
	locations map[Frame]*pprof.Location
	functions map[Frame]*pprof.Function // by a Frame with no line
}

// newPprofBuilder makes the last of types the default.
func newPprofBuilder(at time.Time, types ...*pprof.ValueType) *pprofBuilder {
	return &pprofBuilder{
		profile: &pprof.Profile{
			SampleType: types, DefaultSampleType: types[len(types)-1].Type, TimeNanos: at.UnixNano(),
			PeriodType: types[0], Period: 1,
			Mapping: []*pprof.Mapping{{ID: 1, HasFunctions: true, HasFilenames: true, HasLineNumbers: true}},
		},
		locations: map[Frame]*pprof.Location{}, functions: map[Frame]*pprof.Function{},
	}
}

func (b *pprofBuilder) add(stack []Frame, labels map[string][]string, values ...int64) {
	sample := &pprof.Sample{Value: values, Label: labels}
	for _, f := range stack {
		sample.Location = append(sample.Location, b.location(f))
	}
	b.profile.Sample = append(b.profile.Sample, sample)
}

func (b *pprofBuilder) location(f Frame) *pprof.Location {
	p := b.profile
	if b.locations[f] == nil {
		key := Frame{Function: f.Function, File: f.File}
		if b.functions[key] == nil {
			// With no SystemName, pprof leaves a kernel its template arguments.
			b.functions[key] = &pprof.Function{ID: uint64(len(p.Function) + 1), Name: f.Function, Filename: f.File}
			p.Function = append(p.Function, b.functions[key])
		}
		b.locations[f] = &pprof.Location{
			ID: uint64(len(p.Location) + 1), Mapping: p.Mapping[0],
			Line: []pprof.Line{{Function: b.functions[key], Line: int64(f.Line)}},
		}
		p.Location = append(p.Location, b.locations[f])
	}
	return b.locations[f]
}

func (b *pprofBuilder) write(w io.Writer) error {
	var packed bytes.Buffer // Write would lose an error in writing its last bytes to w
	if err := b.profile.Write(&packed); err != nil {
		return err
	}
	_, err := packed.WriteTo(w)
	return err
}
