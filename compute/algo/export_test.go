package algo

import (
	"context"
	"errors"

	"github.com/purecuda/purecuda/core/jit"
)

// CompileAll compiles each kind of expression kernel for T, with no GPU.
func CompileAll[T Number](ctx context.Context, arch string) (err error) {
	for kind, expression := range map[expressionKernel]string{mapKernel: "x + p[0] // a comment", map2Kernel: "x < y", filterKernel: "i % 2", reduceKernel: "a * b", scanKernel: "max(a, b)"} {
		p := programOf[T](nil, kind, expression)
		options := p.options()
		options.Arch = arch
		_, failure := jit.Compile(ctx, p.source(), options)
		err = errors.Join(err, failure)
	}
	return err
}
