package gen

import (
	"context"
	"debug/dwarf"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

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
template <class @E, class = char[sizeof(@E) >= sizeof(int) ? 1 : -1]> __device__ auto @base(@E *@p, int) -> decltype(true ? *@p : 0);
template <class @E> __device__ __underlying_type(@E) @base(@E *, long);
`

// queryText returns what follows the source. Each query counts as a file of its
// own, so that the compiler's log tells which it refuses.
func queryText(queries []string) string {
	if len(queries) == 0 {
		return ""
	}
	// The empty line ends a last line that is continued with a backslash.
	text := "\n" + strings.ReplaceAll(queryHelpers, "@", queryPrefix)
	for i, query := range queries {
		text += fmt.Sprintf("#line 1 %q\n%s\n", queryFile(i), query)
	}
	return text
}

func queryFile(i int) string { return fmt.Sprintf("%squery%d.cu", queryPrefix, i) }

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
				// The compilers give a plain enum different underlying types, but promote it alike.
				queries = append(queries, fmt.Sprintf("__device__ decltype(%sbase((::%s *)0, 0)) %s;", queryPrefix, name.qualified, enumAnswer(t)))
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

// inspectWithQueries inspects the source with the given queries, and then until no new
// one arises, since a struct that has been filled in may have an enum. It drops
// the queries that do not compile, such as for a private type.
func (c *compiler) inspectWithQueries(ctx context.Context, arch gpuarch.Arch, fresh []string) (p *program, err error) {
	var accepted []string
	var try func(queries []string) error
	try = func(queries []string) error {
		if len(queries) == 0 && p != nil {
			return nil
		}
		fuller, err := c.inspect(ctx, arch, slices.Concat(accepted, queries))
		var refused *rejection
		if err == nil {
			p, accepted = fuller, fuller.accepted
		}
		if !errors.As(err, &refused) || len(queries) == 0 {
			return err
		}
		var unblamed []string
		for i, query := range queries {
			if !strings.Contains(refused.Log, queryFile(len(accepted)+i)) {
				unblamed = append(unblamed, query)
			}
		}
		if len(unblamed) < len(queries) {
			return try(unblamed)
		}
		// The fault may be the source's own.
		if err := try(nil); err != nil || len(queries) == 1 {
			return err
		}
		return errors.Join(try(queries[:len(queries)/2]), try(queries[len(queries)/2:]))
	}
	asked := map[string]bool{}
	for p == nil || len(fresh) > 0 {
		for _, query := range fresh {
			asked[query] = true
		}
		if err := try(fresh); err != nil {
			return nil, err
		}
		fresh = nil
		for _, query := range p.queries() {
			if !asked[query] && !slices.Contains(fresh, query) {
				fresh = append(fresh, query)
			}
		}
	}
	return p, nil
}
