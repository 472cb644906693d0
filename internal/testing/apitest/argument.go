package apitest

import (
	"fmt"
	"io"
	"reflect"
	"testing"

	"github.com/purecuda/purecuda/internal/life"
)

type closer[T any] interface {
	*T
	io.Closer
}

// CheckArgument is [Check] for one argument of a function, which use calls. It must
// succeed with what open returns. With a nil, zero or closed one it must give an
// error that matches core.ErrClosed, and racing with Close that or none.
func CheckArgument[T any, P closer[T]](t *testing.T, name string, open func() P, use func(P) error) {
	t.Helper()
	for _, problem := range checkArgument(name, open, use) {
		t.Error(problem)
	}
}

func checkArgument[T any, P closer[T]](name string, open func() P, use func(P) error) (found problems) {
	tr := trial{
		method: reflect.Method{Func: reflect.ValueOf(use)}, mustFail: true,
		report: func(what, problem string) { found.add(fmt.Sprintf("%s with %s %T %s", name, what, P(nil), problem)) },
	}
	tr.unusable("a nil", P(nil), life.ErrClosed)
	tr.unusable("a zero", P(new(T)), life.ErrClosed)
	if err := tr.live(func() any { return open() }); err != nil {
		tr.report("an open", "failed: "+err.Error())
	}
	return found
}
