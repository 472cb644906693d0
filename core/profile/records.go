package profile

import (
	"errors"
	"strings"
	"time"
	"unsafe"

	"github.com/purecuda/purecuda/cudax/cupti"
	"github.com/purecuda/purecuda/internal/code/cxxtype"
)

// read takes in the records of a buffer. zero is CUPTI's clock as the recording began.
func (c *collector) read(b *buffer, used, zero uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	record := new(*cupti.Activity)
	for {
		if err := cupti.ActivityGetNextRecord((*byte)(unsafe.Pointer(b)), used, record); err != nil {
			if !errors.Is(err, cupti.ErrMaxLimitReached) {
				c.unfinished++ // CUPTI was still writing it
			}
			return
		}
		c.readRecord(*record, zero)
	}
}

// readRecord uses the earliest layout that CUDA 12 has for each kind. Later ones extend it.
func (c *collector) readRecord(record *cupti.Activity, zero uint64) {
	var w work
	var start, end uint64
	switch p := unsafe.Pointer(record); record.Kind {
	case cupti.ActivityKindExternalCorrelation:
		if r := (*cupti.ActivityExternalCorrelation)(p); r.ExternalKind == tagKind {
			c.addTag(r.CorrelationID, tag(r.ExternalID))
		}
		return
	case cupti.ActivityKindConcurrentKernel:
		r := (*cupti.ActivityKernel9)(p)
		start, end, w = r.Start, r.End, work{
			track: track{r.DeviceID, r.StreamID}, call: r.CorrelationID, graph: r.GraphID, name: c.name(Kernel, viewCString(r.Name)),
			grid: [3]int32{r.GridX, r.GridY, r.GridZ}, block: [3]int32{r.BlockX, r.BlockY, r.BlockZ},
		}
	case cupti.ActivityKindMemcpy:
		r := (*cupti.ActivityMemcpy5)(p)
		start, end, w = r.Start, r.End, work{
			track: track{r.DeviceID, r.StreamID}, call: r.CorrelationID, graph: r.GraphID, name: c.name(Copy, copyName(r.CopyKind)), bytes: int64(r.Bytes),
		}
	case cupti.ActivityKindMemcpy2:
		r := (*cupti.ActivityMemcpyPtoP4)(p)
		start, end, w = r.Start, r.End, work{
			track: track{r.DeviceID, r.StreamID}, call: r.CorrelationID, graph: r.GraphID, name: c.name(Copy, copyName(r.CopyKind)), bytes: int64(r.Bytes),
		}
	case cupti.ActivityKindMemset:
		r := (*cupti.ActivityMemset4)(p)
		start, end, w = r.Start, r.End, work{
			track: track{r.DeviceID, r.StreamID}, call: r.CorrelationID, graph: r.GraphID, name: c.name(Fill, "fill"), bytes: int64(r.Bytes),
		}
	default:
		return
	}
	if start == 0 || end < start {
		c.unfinished++
		return
	}
	w.span = span{time.Duration(start - zero), time.Duration(end - zero)}
	c.addWork(w)
}

func copyName(kind byte) string {
	switch cupti.ActivityMemcpyKind(kind) {
	case cupti.ActivityMemcpyKindHtod, cupti.ActivityMemcpyKindHtoa:
		return "copy host to device"
	case cupti.ActivityMemcpyKindDtoh, cupti.ActivityMemcpyKindAtoh:
		return "copy device to host"
	case cupti.ActivityMemcpyKindDtod, cupti.ActivityMemcpyKindDtoa, cupti.ActivityMemcpyKindAtod, cupti.ActivityMemcpyKindAtoa:
		return "copy within device"
	case cupti.ActivityMemcpyKindPtop:
		return "copy between devices"
	case cupti.ActivityMemcpyKindHtoh:
		return "copy within host"
	}
	return "copy"
}

// viewCString returns a string that shares p's bytes.
func viewCString(p *byte) string {
	n := 0
	for p != nil && *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return unsafe.String(p, n)
}

// workName is what some work is called.
type workName struct {
	kind Kind
	text string
}

// name returns the index in c.names of a symbol, which it does not keep.
func (c *collector) name(kind Kind, symbol string) uint32 {
	index, known := c.nameIndex[workName{kind, symbol}]
	if !known {
		index, symbol = uint32(len(c.names)), strings.Clone(symbol)
		c.nameIndex[workName{kind, symbol}] = index
		c.names = append(c.names, workName{kind, printable(cxxtype.Readable(symbol))})
	}
	return index
}
