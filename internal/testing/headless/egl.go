// Package headless makes an OpenGL context with no window and no cgo, through
// EGL's device platform, and has the little of OpenGL that tests and examples need.
package headless

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
)

// ErrUnavailable is matched by the error for a machine without EGL, or without
// the device that was asked for.
var ErrUnavailable = errors.New("no headless OpenGL")

const (
	eglPbufferBit     = 0x0001
	eglOpenGLBit      = 0x0008
	eglSurfaceType    = 0x3033
	eglNone           = 0x3038
	eglRenderableType = 0x3040
	eglExtensions     = 0x3055
	eglOpenGLAPI      = 0x30A2
	eglPlatformDevice = 0x313F
	eglCUDADevice     = 0x323A
)

var getProcAddress = sync.OnceValues(openEGL)

// Context is an OpenGL context that is current on the goroutine that opened it,
// and is used by that one alone. After a failure its methods do nothing until
// [Context.Err] has been called.
type Context struct {
	find             uintptr
	display, context uintptr
	err              error
}

// Open makes a context on the GPU that has the given CUDA ordinal. It locks the
// goroutine to its thread until Close.
func Open(cudaDevice int) (*Context, error) {
	return open(fmt.Sprint("CUDA device ", cudaDevice), "EGL_NV_device_cuda", func(c *Context, device uintptr) bool {
		var ordinal int // an EGLAttrib
		found := c.call("eglQueryDeviceAttribEXT", device, eglCUDADevice, uintptr(unsafe.Pointer(&ordinal)))
		return uint32(found) != 0 && int32(ordinal) == int32(cudaDevice)
	})
}

// OpenSoftware is [Open] on Mesa's software renderer.
func OpenSoftware() (*Context, error) {
	return open("Mesa's software renderer", "EGL_MESA_device_software", func(*Context, uintptr) bool { return true })
}

func open(what, extension string, wanted func(c *Context, device uintptr) bool) (*Context, error) {
	find, err := getProcAddress()
	if err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	c := &Context{find: find}
	var devices [64]uintptr
	var count int32
	c.call("eglQueryDevicesEXT", uintptr(len(devices)), uintptr(unsafe.Pointer(&devices)), uintptr(unsafe.Pointer(&count)))
	var seen []string
	for _, device := range devices[:count] {
		extensions := text(c.call("eglQueryDeviceStringEXT", device, eglExtensions))
		seen = append(seen, extensions)
		if slices.Contains(strings.Fields(extensions), extension) && wanted(c, device) {
			if c.start(device); c.err != nil {
				return nil, errors.Join(c.Err(), c.Close())
			}
			return c, nil
		}
	}
	runtime.UnlockOSThread()
	return nil, errors.Join(fmt.Errorf("%w: none of EGL's %d devices is %s; their extensions are %q", ErrUnavailable, count, what, seen), c.err)
}

func (c *Context) start(device uintptr) {
	wanted := [...]int32{eglSurfaceType, eglPbufferBit, eglRenderableType, eglOpenGLBit, eglNone}
	var config uintptr
	var count int32
	// The display belongs to the process, and is never terminated.
	c.display = c.call("eglGetPlatformDisplayEXT", eglPlatformDevice, device, 0)
	c.egl("eglInitialize", c.display, 0, 0)
	c.egl("eglBindAPI", eglOpenGLAPI)
	c.egl("eglChooseConfig", c.display, uintptr(unsafe.Pointer(&wanted)), uintptr(unsafe.Pointer(&config)), 1, uintptr(unsafe.Pointer(&count)))
	if c.context = c.call("eglCreateContext", c.display, config, 0, 0); c.context == 0 {
		c.eglFailed("eglCreateContext")
	}
	c.egl("eglMakeCurrent", c.display, 0, 0, c.context)
	c.gl("glPixelStorei", glPackAlignment, 1)
	c.gl("glPixelStorei", glUnpackAlignment, 1)
}

// Close destroys the context with all its objects, and unlocks the goroutine. It
// also reports a failure that Err has not. Later calls do nothing.
func (c *Context) Close() error {
	if c.find == 0 {
		return nil
	}
	earlier := c.Err()
	if c.context != 0 {
		c.egl("eglMakeCurrent", c.display, 0, 0, 0)
		c.egl("eglDestroyContext", c.display, c.context)
	}
	c.find = 0
	runtime.UnlockOSThread()
	return errors.Join(earlier, c.Err())
}

// Err returns and forgets the first failure since it was last called.
func (c *Context) Err() error {
	err := c.err
	c.err = nil
	return err
}

// call calls a function of EGL or OpenGL that takes no floats.
//
//go:uintptrescapes
func (c *Context) call(name string, args ...uintptr) (result uintptr) {
	if c.err != nil {
		return 0
	}
	fn, err := ffi.Call(c.find, uintptr(unsafe.Pointer(unsafe.StringData(name+"\x00"))))
	if err == nil {
		result, err = ffi.Call(fn, args...)
	}
	if err != nil {
		c.err = fmt.Errorf("%s: %w", name, err)
	}
	return result
}

// egl is call for a function that returns whether it succeeded.
//
//go:uintptrescapes
func (c *Context) egl(name string, args ...uintptr) {
	if uint32(c.call(name, args...)) == 0 {
		c.eglFailed(name)
	}
}

func (c *Context) eglFailed(name string) {
	if code := uint32(c.call("eglGetError")); c.err == nil {
		c.err = fmt.Errorf("%s: EGL error %#x", name, code)
	}
}

// gl is call for a function of OpenGL.
//
//go:uintptrescapes
func (c *Context) gl(name string, args ...uintptr) uintptr {
	result := c.call(name, args...)
	if code := uint32(c.call("glGetError")); code != 0 {
		c.err = fmt.Errorf("%s: OpenGL error %#x", name, code)
	}
	return result
}

func text(address uintptr) string { return ffi.GoString((*byte)(ffi.Pointer(address))) }
