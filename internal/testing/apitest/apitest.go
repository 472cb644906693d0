// Package apitest checks, by reflection, the promise that every exported method
// makes: on a nil, zero or closed receiver, or racing with Close, it gives an
// error and does not panic.
package apitest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/purecuda/purecuda/internal/life"
)

// Options adjusts [Check].
type Options struct {
	// Races is how often each method is raced with Close. The default is 20.
	Races int
	// Args are valid arguments. A parameter takes the first that can be assigned
	// to it, and is otherwise zero. Each method is also called with only zeros.
	// A context.Context is always a real one.
	Args []any
	// Succeeds names the methods besides Close that need not fail on a nil, zero
	// or closed receiver.
	Succeeds []string
	// Skip names the methods to leave alone.
	Skip []string
}

// Check calls every exported method of *T on a nil and a zero receiver. Unless
// open is nil it also does so on what open returns, and if *T has a Close method,
// after Close and racing with it.
//
// No call may panic or hang. A result that is an error, or a channel of errors,
// must be an error for a nil, zero or closed receiver; after Close it must match
// core.ErrClosed if the same call works on an open one. Close must return nil.
// Check closes what open returns, and what a method returns beside a nil error.
func Check[T any](t *testing.T, open func() *T, opts Options) {
	t.Helper()
	for _, problem := range check(t.Context(), open, opts) {
		t.Error(problem)
	}
}

const (
	races   = 20
	timeout = 30 * time.Second
)

var (
	errorType   = reflect.TypeFor[error]()
	contextType = reflect.TypeFor[context.Context]()
)

// A trial is one method with one list of arguments.
type trial struct {
	method   reflect.Method
	args     []reflect.Value
	mustFail bool
	races    int
	keep     []any // never closed
	report   func(receiver, problem string)
}

// problems is a list without repeats.
type problems []string

func (p *problems) add(text string) {
	if !slices.Contains(*p, text) {
		*p = append(*p, text)
	}
}

func check[T any](ctx context.Context, open func() *T, opts Options) (found problems) {
	pointer := reflect.TypeFor[*T]()
	for _, name := range slices.Concat(opts.Succeeds, opts.Skip) {
		if _, ok := pointer.MethodByName(name); !ok {
			found.add(fmt.Sprintf("%v has no method %s", pointer, name))
		}
	}
	for i := range pointer.NumMethod() {
		method := pointer.Method(i)
		if slices.Contains(opts.Skip, method.Name) {
			continue
		}
		for _, samples := range [][]any{opts.Args, nil} {
			tr := trial{
				method: method, args: arguments(ctx, method.Type, samples), keep: opts.Args, races: opts.Races,
				mustFail: method.Name != "Close" && !slices.Contains(opts.Succeeds, method.Name),
				report: func(receiver, problem string) {
					found.add(fmt.Sprintf("(%v).%s on %s receiver %s", pointer, method.Name, receiver, problem))
				},
			}
			// Go itself panics on calling a method of T through a nil pointer.
			if _, byValue := pointer.Elem().MethodByName(method.Name); !byValue {
				tr.unusable("a nil", (*T)(nil), nil)
			}
			tr.unusable("a zero", new(T), nil)
			if open != nil {
				_ = tr.live(func() any { return open() }) // the arguments need not suit every method
			}
		}
	}
	return found
}

func arguments(ctx context.Context, method reflect.Type, samples []any) (args []reflect.Value) {
	count := method.NumIn()
	if method.IsVariadic() {
		count--
	}
	for i := 1; i < count; i++ {
		param := method.In(i)
		found := slices.IndexFunc(samples, func(sample any) bool { return reflect.TypeOf(sample).AssignableTo(param) })
		switch {
		case param == contextType:
			args = append(args, reflect.ValueOf(ctx))
		case found >= 0:
			args = append(args, reflect.ValueOf(samples[found]))
		default:
			args = append(args, reflect.Zero(param))
		}
	}
	return args
}

// unusable calls the method on a receiver that cannot work. want may be nil.
func (tr trial) unusable(what string, receiver any, want error) {
	switch o := tr.call(what, receiver); {
	case tr.method.Name == "Close" && o.err != nil:
		tr.report(what, "failed: "+o.err.Error())
	case !o.canFail || !tr.mustFail:
	case o.err == nil:
		tr.report(what, "gave no error")
	case want != nil && !errors.Is(o.err, want):
		tr.report(what, fmt.Sprintf("gave %q, which does not match ErrClosed", o.err))
	}
}

// live calls the method on open, closed and closing receivers, and returns the error
// of the first call.
func (tr trial) live(open func() any) error {
	receiver := open()
	first := tr.call("an open", receiver).err
	works := first == nil
	closer, ok := receiver.(io.Closer)
	if !ok {
		return first
	}
	if err := closer.Close(); err != nil {
		tr.report("an open", "made Close fail: "+err.Error())
	}
	var want error
	if works {
		want = life.ErrClosed
	}
	tr.unusable("a closed", receiver, want)

	for round := range cmp.Or(tr.races, races) {
		receiver := open()
		closed := make(chan error)
		go func() {
			for range round % 4 {
				runtime.Gosched()
			}
			closed <- receiver.(io.Closer).Close()
		}()
		if o := tr.call("a closing", receiver); works && o.err != nil && !errors.Is(o.err, life.ErrClosed) {
			tr.report("a closing", fmt.Sprintf("gave %q, which does not match ErrClosed", o.err))
		}
		if err := <-closed; err != nil {
			tr.report("a closing", "made Close fail: "+err.Error())
		}
	}
	return first
}

type outcome struct {
	canFail bool
	err     error
	crash   string
}

func (tr trial) call(what string, receiver any) (o outcome) {
	done := make(chan outcome, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				done <- outcome{crash: fmt.Sprintf("panicked: %v\n%s", value, debug.Stack())}
			}
		}()
		done <- tr.consume(receiver, tr.method.Func.Call(append([]reflect.Value{reflect.ValueOf(receiver)}, tr.args...)))
	}()
	select {
	case o = <-done:
	case <-time.After(timeout):
		o.crash = "hangs"
	}
	if o.crash != "" {
		tr.report(what, o.crash)
	}
	return o
}

// consume finds the error among results, runs iterators and closes what was made.
func (tr trial) consume(receiver any, results []reflect.Value) (o outcome) {
	for _, result := range results {
		switch t := result.Type(); {
		case t.Kind() == reflect.Chan && t.Elem() == errorType:
			result, _ = result.Recv()
			fallthrough
		case t == errorType:
			o.canFail = true
			o.err, _ = result.Interface().(error)
		case t.Kind() == reflect.Func && !result.IsNil() && (t.CanSeq() || t.CanSeq2()):
			goOn := func([]reflect.Value) []reflect.Value { return []reflect.Value{reflect.ValueOf(true)} }
			result.Call([]reflect.Value{reflect.MakeFunc(t.In(0), goOn)})
		}
	}
	if !o.canFail || o.err != nil {
		return o
	}
	for _, result := range results {
		made, ok := result.Interface().(io.Closer)
		if ok && reflect.TypeOf(made).Kind() == reflect.Pointer && made != receiver && !slices.Contains(tr.keep, any(made)) {
			_ = made.Close() // its own type's check sees to that
		}
	}
	return o
}
