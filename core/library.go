package core

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unique"
	"unsafe"

	"github.com/purecuda/purecuda/core/internal/jitlog"
	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/code/cxxtype"
	"github.com/purecuda/purecuda/internal/code/objfile"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// Library is loaded GPU code. It serves every device that the code suits, and is
// copied to each on first use.
type Library struct {
	handleLink
	module *module
}

// module is what a library shares with its kernels and variables. Whoever uses it
// holds ref.
type module struct {
	ref    *life.Ref
	handle cuda.Library
	code   *ObjectCode
	log    *jitlog.Log
	// ptxParams reads the parameters of all the kernels, if the code is PTX.
	ptxParams func() map[string][]cxxtype.Type

	forgotten atomic.Bool // nobody has closed the library

	mu        sync.Mutex
	functions map[string]*function
	devices   map[*Device]*variables // where its kernels may be running
}

// Load loads a cubin, PTX or fatbin. The caller closes the library. The driver
// looks at the code again when a device first needs it, so a kernel's first use
// can also fail with [cuda.ErrNoBinaryForGPU] or [cuda.ErrInvalidPTX].
func Load(code *ObjectCode) (*Library, error) {
	switch code.Format() {
	case Cubin, PTX, Fatbin:
	case 0:
		return nil, fmt.Errorf("%w: there is nothing to load", ErrInvalidCode)
	default:
		return nil, fmt.Errorf("%v cannot be loaded until it is linked; see package jit", code)
	}
	if _, err := driver(); err != nil {
		return nil, err
	}
	log := jitlog.New()
	m := &module{code: code, log: log, functions: map[string]*function{}, devices: map[*Device]*variables{}}
	m.ptxParams = sync.OnceValue(func() map[string][]cxxtype.Type { return objfile.PTXParams(code.data) })
	loaded := false
	entered := setupThreads.enter(nil, nil)
	err := relaxed.Do(func() error {
		options, values, count := log.Options()
		err := cuda.LibraryLoadData(&m.handle, unsafe.Pointer(&code.image()[0]), options, values, count, nil, nil, 0)
		loaded = err == nil
		return err
	})
	setupThreads.leave(entered)
	if err != nil {
		if loaded {
			err = errors.Join(err, m.unloadNow())
		} else {
			log.Drop()
		}
		return nil, m.explain(nil, err)
	}
	m.ref = life.Untracked(m.unload)
	l := &Library{module: m}
	owner := life.New(m.ref.Close)
	owner.Parent = m.ref
	*l.state() = life.Handle{Value: uint64(m.handle), Ref: owner}
	runtime.AddCleanup(l, m.forget, *l.state())
	return l, nil
}

// forget is the garbage collector's Close of the library.
func (m *module) forget(library life.Handle) {
	m.forgotten.Store(library.Usable())
	library.Ref.Forget()
}

func (m *module) unload() error {
	if m.forgotten.Load() && m.ref.Exposed() { // since then, through a kernel
		return nil
	}
	var contexts []*contextState
	for _, dev := range theMachine.value.Load().devices {
		if m.devices[dev] == nil && !m.ref.Exposed() { // a handle can be launched anywhere
			continue
		}
		for _, q := range dev.streams.in(nil) {
			if isDefault(q.handle) && q.context.green == 0 { // one for each context
				contexts = append(contexts, q.context)
			}
		}
	}
	return whenIdle(contexts, life.Handle{Ref: m.ref}, func() error {
		return destroyFailed("library", uint64(m.handle), m.unloadNow())
	})
}

func (m *module) unloadNow() error {
	err := cuda.LibraryUnload(m.handle)
	if err == nil {
		m.log.Drop()
	}
	return err
}

// explain adds what is known about the code to an error from loading it on dev,
// or for nil on a device of the driver's choosing.
func (m *module) explain(dev *Device, err error) error {
	all := theMachine.value.Load()
	devices := all.devices
	if dev != nil {
		devices = []*Device{dev}
	}
	names := make([]string, len(devices))
	for i, d := range devices {
		names[i] = d.String()
	}
	what := fmt.Sprintf("%v on %s with a CUDA %v driver", m.code, strings.Join(names, " or "), all.version)
	if log := m.log.String(); log != "" {
		return fmt.Errorf("load %s: %w\n%s", what, err, log)
	}
	return fmt.Errorf("load %s: %w", what, err)
}

// usedOn notes that the code is on dev, and reports whether it was before.
func (m *module) usedOn(dev *Device) (v *variables, before bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v, before = m.devices[dev]; !before {
		v = &variables{use: order.Everywhere().With(order.Implicit)}
		m.devices[dev] = v
	}
	return v, before
}

// takeOverHold returns a Ref whose Close gives up the caller's hold on m.
func (m *module) takeOverHold() *life.Ref {
	ref := life.Untracked(func() error {
		m.ref.Release()
		return nil
	})
	ref.Parent = m.ref
	return ref
}

func (l *Library) state() *life.Handle {
	if l == nil {
		return nil
	}
	return bridge.State(&l.handleLink)
}

// acquire adds a hold that the caller gives up with m.ref.Release.
func (l *Library) acquire() (*module, error) {
	state := l.state()
	if err := state.Acquire("library"); err != nil {
		return nil, err
	}
	defer state.Ref.Release()
	l.module.ref.Hold()
	return l.module, nil
}

// Close gives up the library. The code is unloaded once its variables and the
// graphs that use it are closed, each [Kernel] is closed or unreachable, and the
// launches already made are done. Close does not wait for that. Launches that
// other code made through a handle count only in a primary or green context.
func (l *Library) Close() error { return l.state().Close() }

// Handle returns the driver's handle, or 0 if l is closed.
func (l *Library) Handle() cuda.Library { return cuda.Library(l.state().Expose()) }

// Code returns the code that the library was loaded from.
func (l *Library) Code() *ObjectCode {
	if l == nil || l.module == nil {
		return nil
	}
	return l.module.code
}

// Module returns the driver's module for the library in a context, for code that
// needs the older kind of handle. It is valid while both are open.
func (l *Library) Module(in DeviceOrContext) (cuda.Module, error) {
	c, err := ContextOf(in)
	if err != nil {
		return 0, err
	}
	m, err := l.acquire()
	if err != nil {
		return 0, err
	}
	defer m.ref.Release()
	m.ref.Expose()
	var handle cuda.Module
	err = c.Do(func() error {
		m.usedOn(c.dev)
		if err := cuda.LibraryGetModule(&handle, m.handle); err != nil {
			return m.explain(c.dev, err)
		}
		return nil
	})
	return handle, err
}

// Kernel returns the kernel with the given name: that of an extern "C" function,
// a name expression it was compiled with, or a mangled name. If there is none,
// the error matches [cuda.ErrNotFound] and lists those there are.
func (l *Library) Kernel(name string) (*Kernel, error) {
	m, err := l.acquire()
	if err != nil {
		return nil, err
	}
	f, err := m.function(name)
	if err != nil {
		m.ref.Release()
		return nil, err
	}
	return libraryKernel(f), nil
}

func (m *module) function(name string) (*function, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.functions[name]; f != nil {
		return f, nil
	}
	f := &function{name: unique.Make(name), module: m}
	err := relaxed.Do(func() error { return cuda.LibraryGetKernel(&f.handle, m.handle, m.code.symbol(name)) })
	if errors.Is(err, cuda.ErrNotFound) {
		return nil, fmt.Errorf("%v has no kernel %q%s: %w", m.code, name, m.alternatives(), cuda.ErrNotFound)
	}
	if err != nil {
		return nil, m.explain(nil, err)
	}
	m.functions[name] = f
	return f, nil
}

// alternatives is advice for someone who has asked for a kernel that is not there.
func (m *module) alternatives() string {
	names, err := m.kernelNames()
	if err != nil || len(names) == 0 {
		return ""
	}
	advice := fmt.Sprintf(", only %q", names[:min(len(names), 16)])
	if len(names) > 16 {
		advice += fmt.Sprintf(" and %d more", len(names)-16)
	}
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "_Z") }) {
		advice += ` (declare a kernel extern "C", or compile with its name expression, to keep its name)`
	}
	return advice
}

// KernelNames returns the sorted names by which [Library.Kernel] finds the kernels.
func (l *Library) KernelNames() ([]string, error) {
	m, err := l.acquire()
	if err != nil {
		return nil, err
	}
	defer m.ref.Release()
	return m.kernelNames()
}

func (m *module) kernelNames() ([]string, error) {
	var count uint32
	if err := cuda.LibraryGetKernelCount(&count, m.handle); err != nil || count == 0 {
		return nil, err
	}
	kernels := make([]cuda.Kernel, count)
	if err := cuda.LibraryEnumerateKernels(&kernels[0], count, m.handle); err != nil {
		return nil, err
	}
	expressions := map[string]string{}
	for _, expression := range slices.Sorted(maps.Keys(m.code.symbols)) {
		expressions[m.code.symbols[expression]] = expression
	}
	names := make([]string, count)
	for i, kernel := range kernels {
		if err := cuda.KernelGetName(&names[i], kernel); err != nil {
			return nil, err
		}
		names[i] = cmp.Or(expressions[names[i]], names[i])
	}
	slices.Sort(names)
	return names, nil
}
