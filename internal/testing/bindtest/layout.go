package bindtest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// newest is the toolkit set that the packages are generated from, and older is
// the one that supplies the revisions it replaced.
const newest, older = "13.2", "12.9"

// target is a platform and its C compiler. Go lays these types out alike on all
// of them, apart from the package's stand-in for unsigned long.
type target struct {
	name, compiler string
	longSize       uintptr
	packs          bool // C may align a type less than Go does, which harms nothing
}

var targets = []target{
	{"host", "gcc", 8, false},
	{"linux-arm64", "aarch64-linux-gnu-gcc", 8, false},
	{"windows-amd64", "x86_64-w64-mingw32-gcc", 4, true},
}

// CheckLayouts has each target's C compiler confirm the size and alignment of
// every type, the offset, size and kind of every member, and every constant.
func (p *Package) CheckLayouts(t *testing.T) {
	for _, target := range targets {
		t.Run(target.name, func(t *testing.T) {
			compiler, flags := testenv.Program(t, target.compiler), p.flags(t, newest)
			if target.packs { // CUPTI asks for it in the words of Microsoft's compiler
				flags = append(flags, "-D__pragma(x)=_Pragma(#x)", "-Dalign(x)=aligned(x)")
			}
			a := assertions{target: target}
			for _, layout := range p.Layouts {
				a.layout(t, layout)
			}
			for _, v := range p.Values {
				a.equal("(long long)("+v.C+")", v.Go)
			}
			source := write(t, filepath.Join(t.TempDir(), "layout.c"), p.includes()+a.String())
			out, err := exec.CommandContext(t.Context(), compiler, append(flags, "-fsyntax-only", "-fmax-errors=20", source)...).CombinedOutput()
			require.NoError(t, err, "%s", out)
			t.Logf("%d facts confirmed", strings.Count(a.String(), "\n"))
		})
	}
}

// assertions is C source that compiles only if C agrees with Go.
type assertions struct {
	strings.Builder
	target target
}

func (a *assertions) equal(expression string, want int64) {
	fmt.Fprintf(&a.Builder, "_Static_assert(%s == %dLL, \"Go has %[2]d for %[1]s\");\n", expression, want)
}

func (a *assertions) layout(t *testing.T, l Layout) {
	typ := reflect.TypeOf(l.Go).Elem()
	a.value("(*("+l.C+" *)0)", typ)
	if align := max(l.Align, typ.Align()); a.target.packs {
		a.equal(fmt.Sprintf("(_Alignof(%s) <= %d)", l.C, align), 1)
	} else {
		a.equal("_Alignof("+l.C+")", int64(align))
	}
	for _, member := range l.Members {
		cName, goName, _ := strings.Cut(member, "=")
		offset, memberType := locate(t, typ, goName)
		a.equal("offsetof("+l.C+", "+cName+")", int64(offset))
		a.value("(("+l.C+" *)0)->"+cName, memberType)
	}
}

// locate finds a field of typ, or the union member that a method points to.
func locate(t *testing.T, typ reflect.Type, name string) (uintptr, reflect.Type) {
	if f, ok := typ.FieldByName(name); ok {
		return f.Offset, f.Type
	}
	value := reflect.New(typ)
	method := value.MethodByName(name)
	require.True(t, method.IsValid(), "%v has no %s", typ, name)
	require.True(t, reflect.Zero(value.Type()).MethodByName(name).Call(nil)[0].IsNil(), "%s of a nil %v", name, typ)
	member := method.Call(nil)[0]
	return member.Pointer() - value.Pointer(), member.Type().Elem()
}

// What gcc's __builtin_classify_type says.
const pointerClass, floatClass = 5, 8

// value asserts that the C expression has the size and kind of typ.
func (a *assertions) value(expression string, typ reflect.Type) {
	size := typ.Size()
	if typ.Name() == "ULong" {
		size = a.target.longSize
	}
	a.equal("sizeof("+expression+")", int64(size))

	class := "__builtin_classify_type(" + expression + ")"
	signed := "((__typeof__(" + expression + "))-1 < 0)"
	switch typ.Kind() {
	case reflect.Array:
		a.value(expression+"[0]", typ.Elem())
	case reflect.Float32, reflect.Float64:
		a.equal(class, floatClass)
	case reflect.Pointer, reflect.UnsafePointer, reflect.Uintptr:
		a.equal(class, pointerClass)
	case reflect.Int16, reflect.Int32, reflect.Int64:
		a.equal(signed, 1)
	case reflect.Uint16, reflect.Uint32:
		a.equal(signed, 0)
	}
}
