package jit

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// NVRTC has no standard library, so this package brings the part of one that device
// code can use. The headers are given to it as files, since one in memory would
// hide a user's header of the same name.

//go:embed include
var includeFiles embed.FS

// A cHeader is a header of the C library.
type cHeader struct {
	names string // that it is included by; the first is its file in the folder include, if it needs one
	inStd string // what it puts in namespace std, besides its typedefs
}

var cHeaders = []cHeader{
	{"stddef.h cstddef", "size_t ptrdiff_t"},
	{"stdint.h cstdint", ""},
	{"limits.h climits", ""},
	{"float.h cfloat", ""},
	{"math.h cmath", `abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim
		floor fma fmax fmin fmod fpclassify frexp hypot ilogb isfinite isinf isnan isnormal ldexp lgamma llrint llround log log10
		log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder remquo rint round scalbln scalbn signbit sin sinh
		sqrt tan tanh tgamma trunc
		acosf asinf atan2f atanf cbrtf ceilf copysignf cosf coshf erff exp2f expf expm1f fabsf floorf fmaf fmaxf fminf fmodf hypotf
		log10f log1pf log2f logf nanf powf rintf roundf sinf sinhf sqrtf tanf tanhf truncf`},
	{"stdio.h cstdio", "printf"},
	{"stdlib.h cstdlib", "abs labs llabs malloc free"},
	{"string.h cstring memory.h", "memcpy memset"},
	{"inttypes.h cinttypes", ""},
	{"assert.h cassert", ""},
	{"stdbool.h cstdbool", ""},
	{"stdarg.h cstdarg", "va_list"},
	{"time.h ctime", "clock clock_t"},
	{"types.h sys/types.h", ""},
	{"new initializer_list", ""},
}

// cxxHeaders are the headers of the C++ library that CCCL has under cuda/std. Under
// nvcc, a source knows those in impliedCXXHeaders without including them.
var (
	impliedCXXHeaders = strings.Fields("type_traits limits utility algorithm")
	cxxHeaders        = append(strings.Fields("array bit complex concepts functional iterator numbers numeric optional ratio span tuple variant"), impliedCXXHeaders...)
)

// The two folders of a standardLibrary. The second is searched only if CCCL is installed.
const (
	cFolder   = "c"
	cxxFolder = "cxx"
)

// allowRedefinition keeps NVRTC from warning about the macros that text defines,
// which a source or CCCL may define too.
func allowRedefinition(text string) string {
	return "#pragma nv_diagnostic push\n#pragma nv_diag_suppress 47\n" + text + "#pragma nv_diagnostic pop\n"
}

// A standardLibrary is the text of the headers.
type standardLibrary struct {
	files  map[string]string // by path
	digest string
	// declaring has the path of the header that declares a name, such as "M_PI" or "std::sqrt".
	declaring map[string]string
}

var standard = sync.OnceValue(func() *standardLibrary {
	l := &standardLibrary{files: map[string]string{}, declaring: map[string]string{}}
	declaration := regexp.MustCompile(`(?m)^#define ([A-Za-z]\w*)|^typedef .* (\w+);$`)
	for _, h := range cHeaders {
		names, members := strings.Fields(h.names), strings.Fields(h.inStd)
		path := cFolder + "/purecuda_" + names[0]
		data, _ := includeFiles.ReadFile("include/" + names[0]) // some need no more than is built in
		text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), `"./`, `"purecuda_`)
		for _, match := range declaration.FindAllStringSubmatch(text, -1) {
			l.declaring[match[1]+match[2]] = path
			if match[2] != "" && match[2] != "nullptr_t" {
				members = append(members, match[2])
			}
		}
		for _, name := range members {
			text += "namespace std { using ::" + name + "; }\n"
			l.declaring[name], l.declaring["std::"+name] = path, path
		}
		l.files[path] = allowRedefinition(text)
		for _, name := range names {
			if name != "types.h" {
				l.files[cFolder+"/"+name] = "#include <purecuda_" + names[0] + ">\n"
			}
		}
	}
	for _, name := range cxxHeaders {
		include := "#include <cuda/std/" + name + ">\n"
		if name == "algorithm" {
			// The whole header is slow, and brings an abs that clashes with the built-in one.
			include = ""
			for _, part := range []string{"min", "max", "minmax", "clamp"} {
				include += "#include <cuda/std/__algorithm/" + part + ".h>\n"
			}
		}
		l.files[cxxFolder+"/"+name] = "#include <purecuda_stddef.h>\n" + include + "namespace std { using namespace ::cuda::std; }\n"
	}
	for _, name := range []string{"cfloat", "climits", "cmath", "cstdint"} {
		l.files[cxxFolder+"/cuda/std/"+name] = allowRedefinition("#include_next <cuda/std/" + name + ">\n")
	}
	k := newKeyWriter()
	k.addMap(l.files)
	l.digest = k.sum().String()[:32]
	return l
})

// isStandardHeader reports whether an #include of name can be served.
func isStandardHeader(name string) bool {
	return slices.Contains(cxxHeaders, name) || standard().files[cFolder+"/"+name] != ""
}

// install puts the headers in a directory, and returns it with a function to
// call when the compile is over.
func (l *standardLibrary) install() (dir string, done func(), err error) {
	// A lasting place lets debuggers and precompiled headers find them again.
	if dir, err = DefaultCacheDir(); err == nil {
		dir = filepath.Join(dir, "headers", "std-"+l.digest)
		if err = l.write(dir); err == nil {
			return dir, func() {}, nil
		}
	}
	dir, done, tempErr := makeTempDir()
	if tempErr == nil {
		if tempErr = l.write(dir); tempErr == nil {
			return dir, done, nil
		}
		done()
	}
	return "", nil, fmt.Errorf("there is nowhere to put the standard headers; set TMPDIR to a directory that can be written: %w", errors.Join(err, tempErr))
}

// write writes the files that dir lacks, or has damaged.
func (l *standardLibrary) write(dir string) error {
	for name, text := range l.files {
		path := filepath.Join(dir, name)
		if have, _ := os.ReadFile(path); string(have) != text {
			if err := writeAtomically(path, []byte(text), private); err != nil {
				return err
			}
		}
	}
	return nil
}

// makeTempDir returns a new private directory, and a function that removes it.
func makeTempDir() (dir string, remove func(), err error) {
	if dir, err = os.MkdirTemp("", "purecuda-"); err != nil {
		// A container whose file system is read-only still has this.
		if dir, _ = os.MkdirTemp("/dev/shm", "purecuda-"); dir == "" {
			return "", nil, err
		}
	}
	return dir, func() { _ = os.RemoveAll(dir) }, nil // the system clears what is left
}
