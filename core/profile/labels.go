package profile

import (
	"context"
	"reflect"
	"runtime/pprof"
	"sync"
	"unsafe"
)

// goroutineLabels returns the calling goroutine's labels, or nil. The runtime keeps
// its name and signature fixed, but not what the result points to.
//
//go:linkname goroutineLabels runtime/pprof.runtime_getProfLabel
func goroutineLabels() unsafe.Pointer

// appendLabels appends the keys and values of the calling goroutine's labels. It
// leaves their layout to package pprof, by handing them back to it in a context.
func appendLabels(list []string) []string {
	if labels := goroutineLabels(); labels != nil && labelsType() != nil {
		pprof.ForLabels(&labelContext{context.Background(), labels}, func(key, value string) bool {
			list = append(list, key, value)
			return true
		})
	}
	return list
}

// labelContext answers package pprof, which asks only for its labels.
type labelContext struct {
	context.Context
	labels unsafe.Pointer
}

func (c *labelContext) Value(any) any { return reflect.NewAt(labelsType(), c.labels).Interface() }

// labelsType returns the type that goroutineLabels points to, or nil if package pprof
// no longer gives a goroutine the same pointer that it keeps in a context.
var labelsType = sync.OnceValue(func() reflect.Type {
	found := make(chan reflect.Type, 1)
	go func() {
		defer close(found)
		spy := &spyContext{Context: pprof.WithLabels(context.Background(), pprof.Labels("key", "value"))}
		pprof.SetGoroutineLabels(spy)
		if v := reflect.ValueOf(spy.answer); v.Kind() == reflect.Pointer && v.UnsafePointer() == goroutineLabels() {
			found <- v.Type().Elem()
		}
	}()
	return <-found
})

// spyContext remembers the last value that it was asked for.
type spyContext struct {
	context.Context
	answer any
}

func (c *spyContext) Value(key any) any {
	c.answer = c.Context.Value(key)
	return c.answer
}
