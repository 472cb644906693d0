package gen

import (
	"context"
	"debug/dwarf"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/code/gpuarch"
)

// Debug information leaves out two things that bindings need: whether an enum is
// signed, and the fields of a struct that is only pointed to. A query is a
// declaration that makes the compiler record one of them.

// queryPrefix starts every name in a query, which keeps them from the user's macros.
const queryPrefix = "__purecuda_"

const queryHelpers = `
template <class @T> __device__ auto @step(@T *@p, int) -> decltype(void(@p + 1)) { @T *volatile @q = @p + 1; }
template <class @T> __device__ void @step(@T *, long) {}
template <class @T> __device__ void @use(@T **@p) { @step(*@p, 0); }
__device__ inline void @use(const volatile void *) {}
template <class... @A> __device__ void @use_all(void (*)(@A...)) { int @each[] = {0, (@use((@A *)0), 0)...}; }
`

func withQueries(source string, queries []string) string {
	if len(queries) == 0 {
		return source
	}
	// The empty line ends a last line that is continued with a backslash.
	return strings.TrimRight(source, "\x00") + "\n" + strings.ReplaceAll(queryHelpers, "@", queryPrefix) + strings.Join(queries, "\n") + "\n"
}

// enumAnswer names the variable that has the underlying type of an enum.
func enumAnswer(enum *dwarf.EnumType) string {
	return queryPrefix + "enum_" + hex.EncodeToString([]byte(parseName(enum.EnumName).qualified))
}

// queries returns the declarations that would fill the gaps in p.
func (p *program) queries() []string {
	var queries []string
	seen := map[dwarf.Type]bool{}
	var visit func(t dwarf.Type)
	visit = func(t dwarf.Type) {
		if t = underlying(t); seen[t] {
			return
		}
		seen[t] = true
		switch t := t.(type) {
		case *dwarf.ArrayType:
			visit(t.Type)
		case *dwarf.StructType:
			for _, field := range t.Field {
				visit(field.Type)
			}
		case *dwarf.EnumType:
			if name := parseName(t.EnumName); !name.unnamed() {
				queries = append(queries, fmt.Sprintf("__device__ __underlying_type(::%s) %s;", name.qualified, enumAnswer(t)))
			}
		}
	}
	// use asks for all that the parameters of a function type point to.
	use := func(function string) {
		queries = append(queries, fmt.Sprintf("__global__ void %s%x() { %[1]suse_all((%[3]s)0); }", queryPrefix, function, function))
	}
	for _, kernel := range p.kernels {
		for _, param := range kernel.params {
			visit(param.typ)
			pointer, ok := underlying(param.typ).(*dwarf.PtrType)
			if !ok {
				continue
			}
			visit(pointer.Type)
			switch record, ok := underlying(pointer.Type).(*dwarf.StructType); {
			case !ok || record.ByteSize > 0:
			case kernel.name.params != "":
				use("void (*)" + kernel.name.params)
			default:
				// An extern "C" kernel's symbol does not say which namespace it is in.
				use("decltype(&" + kernel.symbol + ")")
				use("void (*)(" + parseName(record.StructName).qualified + " *)")
			}
		}
	}
	for _, variable := range p.variables {
		visit(variable.typ)
	}
	return queries
}

// interrogate inspects the source until no new query arises, since a struct that
// has been filled in may have an enum. It drops the queries that do not compile,
// such as for a private type, and returns the rest.
func (c *compiler) interrogate(ctx context.Context, arch gpuarch.Arch) (p *program, accepted []string, err error) {
	if p, err = c.inspect(ctx, arch); err != nil {
		return nil, nil, err
	}
	var try func(queries []string) error
	try = func(queries []string) error {
		all := slices.Concat(accepted, queries)
		switch fuller, err := c.inspect(ctx, arch, all...); {
		case err == nil:
			p, accepted = fuller, all
		case !errors.As(err, new(*jit.Error)):
			return err
		case len(queries) > 1:
			return errors.Join(try(queries[:len(queries)/2]), try(queries[len(queries)/2:]))
		}
		return nil
	}
	asked := map[string]bool{}
	for {
		var fresh []string
		for _, query := range p.queries() {
			if !asked[query] {
				asked[query], fresh = true, append(fresh, query)
			}
		}
		if len(fresh) == 0 {
			return p, accepted, nil
		}
		if err := try(fresh); err != nil {
			return nil, nil, err
		}
	}
}
