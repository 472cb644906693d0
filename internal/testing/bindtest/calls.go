package bindtest

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// recording is what the recorder keeps of the last call. recorderHeader is its C side.
type recording struct {
	symbol *byte
	count  uint32
	status uint32 // to return
	isVoid uint32
	args   [ffi.MaxArgs]recordedArg
}

type recordedArg struct {
	size    uint32
	isFloat uint32
	follow  uint32 // how many pointers to follow to get target
	target  [4]byte
	value   [128]byte
}

const recorderHeader = `
__attribute__((weak)) struct {
	const char *symbol;
	unsigned count, status, is_void;
	struct { unsigned size, is_float, follow; char target[4], value[128]; } args[24];
} recording;

static void keep(const void *value, unsigned size, int class) {
	__typeof__(recording.args[0]) *arg = &recording.args[recording.count++];
	arg->size = size;
	arg->is_float = class == 8;
	memcpy(arg->value, value, size);
	for (unsigned i = 0; i < arg->follow; i++) value = *(const void *const *)value;
	if (arg->follow) memcpy(arg->target, value, 4);
}
#define KEEP(x) keep(&x, sizeof x, __builtin_classify_type(x));
`

var (
	// gcc -aux-info writes: /* file:line:NC */ extern type name (types);
	auxPrototype = regexp.MustCompile(`(?m)^/\* (.*):\d+:[NO]C \*/ extern (.*?)(\w+) \((.*)\);$`)
	auxParameter = regexp.MustCompile(`(?:[^,(]|\([^)]*\))+`)
)

// recorder compiles a function for each prototype that gcc finds in the headers,
// and returns the object files. It fails unless those are the bound functions.
func (p *Package) recorder(t *testing.T) []string {
	views := [][]string{p.flags(t, newest), p.flags(t, older)}
	if p.LegacyDefine != "" {
		views = append(views, append(p.flags(t, newest), "-D"+p.LegacyDefine))
	}
	var objects []string
	declared := map[string]bool{}
	for _, flags := range views {
		base := filepath.Join(t.TempDir(), "recorder")
		testenv.CC(t, append(flags, "-fsyntax-only", "-aux-info", base+".txt", write(t, base+".c", p.includes()))...)
		prototypes, err := os.ReadFile(base + ".txt")
		require.NoError(t, err)

		source := bytes.NewBufferString(p.includes() + recorderHeader)
		for _, m := range auxPrototype.FindAllStringSubmatch(string(prototypes), -1) {
			file, result, symbol, params := m[1], m[2], m[3], m[4]
			if slices.Contains(p.Headers, filepath.Base(file)) && !slices.Contains(p.Omitted, symbol) && !declared[symbol] {
				declared[symbol] = true
				source.WriteString(recorderFunction(result, symbol, params))
			}
		}
		testenv.CC(t, append(flags, "-fPIC", "-c", "-o", base+".o", write(t, base+".c", source.String()))...)
		objects = append(objects, base+".o")
	}
	var bound []string
	for _, f := range p.Functions {
		bound = append(bound, f.Proc.Symbol)
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(declared)), bound)
	return objects
}

func recorderFunction(result, symbol, paramTypes string) string {
	var params []string
	body := fmt.Sprintf("recording.symbol = %q;", symbol)
	if paramTypes != "void" && !strings.HasPrefix(paramTypes, "/*") { // the second is an empty list
		for i, typ := range auxParameter.FindAllString(paramTypes, -1) {
			params = append(params, fmt.Sprintf("__typeof__(%s) a%d", typ, i))
			body += fmt.Sprintf(" KEEP(a%d)", i)
		}
	}
	value := "recording.status"
	if strings.Contains(result, "char") {
		value = "recording.symbol"
	} else if strings.TrimSpace(result) == "void" {
		body, value = body+" recording.is_void = 1;", ""
	}
	return fmt.Sprintf("%s %s(%s) { %s return %s; }\n", result, symbol, strings.Join(params, ", "), body, value)
}

// CheckCalls calls every function of the package in a library that is built
// from the C prototypes. Each must reach its own symbol with each argument
// intact, and hand back the status. The name is as for [StandIn].
func (p *Package) CheckCalls(t *testing.T, name string) {
	if !withLibrary(t, name, func() []string { return p.recorder(t) }) {
		return
	}
	lib, err := p.Functions[0].Proc.Lib.Open()
	require.NoError(t, err)
	addr, err := lib.Symbol("recording")
	require.NoError(t, err)
	for _, f := range p.Functions {
		for status := range uint32(2) {
			p.checkCall(t, f, (*recording)(ffi.Pointer(addr)), status)
		}
	}
}

func (p *Package) checkCall(t *testing.T, f Function, got *recording, status uint32) {
	fn, symbol := reflect.ValueOf(f.Go), f.Proc.Symbol
	*got = recording{status: status}
	want := make([]recordedArg, fn.Type().NumIn())
	args := make([]reflect.Value, len(want))
	for i := range args {
		args[i], want[i] = p.argument(fn.Type().In(i), i)
		got.args[i].follow = want[i].follow
		if args[i].Kind() == reflect.Slice { // its count is the nearest integer before it
			count := i - 1
			for args[count].Kind() == reflect.Slice {
				count--
			}
			args[count] = reflect.ValueOf(1).Convert(args[count].Type())
			want[count].value = [128]byte{1}
		}
	}

	results := fn.Call(args)
	err, _ := results[len(results)-1].Interface().(error)
	switch {
	case len(results) == 2 && results[0].Kind() == reflect.String:
		assert.NoError(t, err)
		assert.Equal(t, symbol, results[0].String())
	case len(results) == 2:
		assert.NoError(t, err)
		assert.EqualValues(t, status, results[0].Interface())
	case status == 0 || got.isVoid != 0:
		assert.NoError(t, err)
	default:
		assert.Equal(t, f.Proc.Lib.NewError(f.Proc.Name, status), err)
	}
	require.Equal(t, symbol, ffi.GoString(got.symbol))
	require.EqualValues(t, len(args), got.count, symbol)
	for i := range want {
		if want[i].value == [128]byte{} { // the address of a copy
			got.args[i].value = want[i].value
		}
		assert.Equal(t, want[i], got.args[i], "%s, argument %d", symbol, i+1)
	}
}

// argument makes a distinctive value for position i, and says what C should see.
func (p *Package) argument(typ reflect.Type, i int) (reflect.Value, recordedArg) {
	const pointerSize = uint32(unsafe.Sizeof(uintptr(0)))
	text := fmt.Sprintf("a%02d", i)
	switch {
	case typ.Kind() == reflect.String:
		return reflect.ValueOf(text), recordedArg{size: pointerSize, follow: 1, target: [4]byte([]byte(text + "\x00"))}
	case typ.Kind() == reflect.Slice:
		return reflect.ValueOf([]string{text}), recordedArg{size: pointerSize, follow: 2, target: [4]byte([]byte(text + "\x00"))}
	case typ == reflect.TypeFor[*string]():
		return reflect.ValueOf(new(string)), recordedArg{size: pointerSize, follow: 1}
	}

	value := reflect.New(typ)
	raw := unsafe.Slice((*byte)(value.UnsafePointer()), typ.Size())
	want := recordedArg{size: uint32(typ.Size())}
	if device, ok := deviceAddress(typ); ok {
		raw, want.size = raw[device.Offset:], pointerSize
	}
	switch typ.Kind() {
	case reflect.Pointer:
		value.Elem().Set(reflect.New(typ.Elem()))
		if version, ok := p.version(typ.Elem()); ok {
			want.follow, want.target = 1, *(*[4]byte)(unsafe.Pointer(&version))
		}
	case reflect.UnsafePointer:
		value.Elem().SetPointer(unsafe.Pointer(new(int64)))
	default:
		for j := range raw {
			raw[j] = byte(0x81 + 7*i + j)
		}
		if value.Elem().CanFloat() {
			want.isFloat = 1
		}
	}
	copy(want.value[:], raw)
	return value.Elem(), want
}

// deviceAddress returns the field that holds one, if typ is a cudax.Pointer.
func deviceAddress(typ reflect.Type) (reflect.StructField, bool) {
	if !strings.HasPrefix(typ.String(), "cudax.Pointer[") {
		return reflect.StructField{}, false
	}
	return typ.FieldByName("device")
}

// version returns what C should find in the zero Version field of a struct. It
// goes by the names of the C macros, whose values CheckLayouts confirms.
func (p *Package) version(typ reflect.Type) (uint32, bool) {
	if typ.Kind() != reflect.Struct {
		return 0, false
	}
	if f, ok := typ.FieldByName("Version"); !ok || f.Offset != 0 {
		return 0, false
	}
	squash := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	layout := p.Layouts[slices.IndexFunc(p.Layouts, func(l Layout) bool { return reflect.TypeOf(l.Go).Elem() == typ })]
	name := squash(strings.TrimSuffix(layout.C, "_t"))
	for _, v := range p.Values {
		if squash(v.C) == name || squash(v.C) == name+"version" {
			return uint32(v.Go), true
		}
	}
	return 0, true
}
