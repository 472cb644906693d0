package core

import (
	"errors"
	"fmt"
	"math"

	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/option"
)

// GreenContextOptions configures a green context.
type GreenContextOptions struct {
	// Workqueues, if not nil, configures the hardware queues. It needs CUDA 13.1.
	Workqueues *Workqueues
}

// Workqueues is how a context uses the queues that feed the GPU. Streams that
// share a queue can hold each other up.
type Workqueues struct {
	// Concurrency is the number of streams expected to be busy at once. Zero
	// keeps the device's value.
	Concurrency int
	// Balanced keeps the queues apart from those of other balanced green contexts
	// where possible. Otherwise they are shared with the whole device.
	Balanced bool
}

// NewGreenContext returns a context whose kernels run only on groups, which are
// one or more from one [SMs.Split], or [Device.SMs] itself. It shares memory and
// libraries with the primary context. The caller closes it. Its streams need CUDA 12.5.
func (d *Device) NewGreenContext(groups []SMs, options *GreenContextOptions) (*Context, error) {
	if _, err := d.Context(); err != nil {
		return nil, err
	}
	resources, err := d.greenResources(groups, option.OrZero(options))
	if err != nil {
		return nil, fmt.Errorf("make a green context: %w", err)
	}
	var description cuda.DevResourceDesc
	if err := cuda.DevResourceGenerateDesc(&description, &resources[0], uint32(len(resources))); err != nil {
		return nil, fmt.Errorf("combine SM groups, which must come from one split: %w", err)
	}
	c := &contextState{dev: d}
	if err := cuda.GreenCtxCreate(&c.green, description, d.handle, uint32(cuda.GreenCtxDefaultStream)); err != nil {
		return nil, err
	}
	var green *Context
	if err = cuda.CtxFromGreenCtx(&c.handle, c.green); err == nil {
		c.exclusive = greenLock(c.handle)
		green, err = newContext(c, c.destroyGreen)
	}
	if err != nil {
		return nil, errors.Join(err, cuda.GreenCtxDestroy(c.green))
	}
	return green, nil
}

func (c *contextState) destroyGreen() error {
	return patiently(func() error {
		err := errors.Join(c.shutDown(), c.closeLocalsOutsideCaptures())
		return errors.Join(err, whenIdle([]*contextState{c}, life.Handle{Ref: c.ref}, func() error {
			c.markers.Wait() // for whenIdle's own event
			greenLocks.Delete(c.handle)
			return destroyFailed("green context", uint64(c.green), cuda.GreenCtxDestroy(c.green))
		}))
	})
}

func (d *Device) greenResources(groups []SMs, options GreenContextOptions) ([]cuda.DevResource, error) {
	if len(groups) == 0 {
		return nil, errors.New("no SMs were given; take them from Device.SMs or SMs.Split")
	}
	var resources []cuda.DevResource
	for i, sms := range groups {
		if sms.Count() == 0 {
			return nil, fmt.Errorf("SM group %d is empty", i)
		}
		if sms.dev != d {
			return nil, fmt.Errorf("SM group %d is on %v, not %v", i, sms.dev, d)
		}
		resources = append(resources, sms.resource)
	}
	if options.Workqueues == nil {
		return resources, nil
	}
	want := *options.Workqueues
	if want.Concurrency < 0 || want.Concurrency > math.MaxInt32 {
		return nil, fmt.Errorf("a work queue concurrency of %d is out of range", want.Concurrency)
	}
	queues, err := d.workqueues(d.readResource)
	if err != nil {
		return nil, err
	}
	config := queues.WqConfig()
	if want.Concurrency > 0 {
		config.WqConcurrencyLimit = uint32(want.Concurrency)
	}
	config.SharingScope = cuda.WorkqueueScopeDeviceCtx
	if want.Balanced {
		config.SharingScope = cuda.WorkqueueScopeGreenCtxBalanced
	}
	return append(resources, *queues), nil
}

// resourceReader reads a resource of a device or of a context.
type resourceReader func(*cuda.DevResource, cuda.DevResourceType) error

func (d *Device) readResource(resource *cuda.DevResource, kind cuda.DevResourceType) error {
	return cuda.DeviceGetDevResource(d.handle, resource, kind)
}

func (c *contextState) readResource(resource *cuda.DevResource, kind cuda.DevResourceType) error {
	return c.do(func() error {
		if c.green != 0 {
			return cuda.GreenCtxGetDevResource(c.green, resource, kind)
		}
		return cuda.CtxGetDevResource(c.handle, resource, kind)
	})
}

func (d *Device) workqueues(read resourceReader) (*cuda.DevResource, error) {
	if v := d.machine.version; !v.AtLeast(13, 1) {
		return nil, unsupported.Errorf("work queues need CUDA 13.1, but the driver supports %v", v)
	}
	resource := new(cuda.DevResource)
	return resource, read(resource, cuda.DevResourceTypeWorkqueueConfig)
}

func describeWorkqueues(resource *cuda.DevResource, err error) (Workqueues, error) {
	if err != nil {
		return Workqueues{}, err
	}
	config := resource.WqConfig()
	return Workqueues{int(config.WqConcurrencyLimit), config.SharingScope == cuda.WorkqueueScopeGreenCtxBalanced}, nil
}

// Workqueues returns the device's queue configuration. It needs CUDA 13.1.
func (d *Device) Workqueues() (Workqueues, error) {
	if err := d.usable(); err != nil {
		return Workqueues{}, err
	}
	return describeWorkqueues(d.workqueues(d.readResource))
}

// Workqueues returns the context's queue configuration. It needs CUDA 13.1.
func (c *Context) Workqueues() (Workqueues, error) {
	if err := c.acquire(); err != nil {
		return Workqueues{}, err
	}
	defer c.ref.Release()
	return describeWorkqueues(c.dev.workqueues(c.readResource))
}

// IsGreen reports whether c is a green context.
func (c *Context) IsGreen() bool { return c != nil && c.contextState != nil && c.green != 0 }
