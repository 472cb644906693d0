package core

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/purecuda/purecuda/core/internal/probe"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// launch is the heap storage that the driver reads a launch from.
type launch struct {
	config     cuda.LaunchConfig
	attributes [4]cuda.LaunchAttribute
	args       kargs.Block
}

// Launch adds a run of the kernel to stream. It allocates nothing, and does not
// wait for the kernel. A fault in that is reported by a later call, such as
// [Stream.Sync].
//
// There is one argument for each parameter, of exactly its size:
//
//   - a [*Buffer] or a [cuda.DevicePtr] for a pointer;
//   - a sized number, such as int32(n) for an int and float32(x) for a float;
//   - a bool, a complex number, a [Float16] or a [BFloat16];
//   - a struct or array without Go pointers, laid out as in C;
//   - a texture, surface, tensor view, tensor map or graph condition.
//
// Types are checked too, as far as they are known; see [ObjectCode.ParamTypes].
// Only what is surely a mistake is refused, such as an int32 for a float, a
// Buffer[float64] for a float *, or a view that is not aligned for a float4 *. The
// arguments are copied before Launch returns.
//
// The kernel comes after earlier work on the same memory, on any stream. It is
// taken to write each buffer, unless the parameter points to const or the buffer
// is a [Buffer.AsReadOnly] view.
func (k *Kernel) Launch(stream *Stream, config LaunchConfig, args ...any) error {
	if !k.state().Usable() {
		return errKernelClosed
	}
	o, function, unnamed, err := k.beginLaunch(stream, &config, args)
	if err == nil {
		// This does what operation.submit does, but calls the driver from this frame. After a long
		// driver call the processor mispredicts every return, so that saves over 1% of a launch.
		enqueue := func() error {
			if !k.state().Ref.Lives() { // and otherwise its library is unloaded after this operation
				return errKernelClosed
			}
			return cuda.LaunchKernelEx(&o.launch.config, function, o.launch.args.Pointers(), nil)
		}
		var direct bool
		if direct, err = o.start(); direct {
			err = enqueue()
		}
		err = o.complete(direct, err, enqueue)
		if unnamed != nil && unnamed.named.Load() && err == nil { // by a Global that may have missed this launch
			unnamed.use.Enter(o.timeline.Begun())
		}
		o.end()
	}
	// Until the launch is entered, the collector could free the kernel or a buffer.
	runtime.KeepAlive(k)
	runtime.KeepAlive(args)
	// After a fault every launch fails, through no fault of its own kernel.
	if err != nil && !errors.Is(err, ErrContextLost) {
		return fmt.Errorf("launch %s: %w", k.function.name.Value(), err)
	}
	return err
}

const errKernelClosed = life.Closed("kernel")

// beginLaunch checks a launch, locks the stream and packs the arguments. On success the caller ends
// o. unnamed is the library's variables if the launch is not ordered with them, because [Global]
// has not been called yet.
func (k *Kernel) beginLaunch(stream *Stream, config *LaunchConfig, args []any) (o *operation, function cuda.Function, unnamed *variables, err error) {
	f := k.function
	var loaded *loadedFunction
	if stream != nil && stream.queue != nil {
		loaded = f.findLoaded(stream.queue.context.dev)
	}
	if loaded == nil || !loaded.admits(config) {
		if loaded, err = f.prepare(k.state(), stream, config); err != nil {
			return nil, 0, nil, err
		}
	}
	if o, err = stream.begin(); err != nil {
		return nil, 0, nil, err
	}
	// A graph needs holds of its own. Naming the function saves the driver a look-up.
	var unheld *[]order.Use
	function = cuda.Function(f.handle)
	if o.Unheld = o.capture == nil && !o.foreign; o.Unheld {
		if unheld = &o.Uses; loaded.context == o.queue.context {
			function = loaded.function
		}
	}
	if !o.Unheld || f.module == nil {
		held := *k.state()
		held.Use = loaded.use(f)
		o.hold(&held, 0, errKernelClosed)
	} else if loaded.variables.named.Load() {
		o.Uses = append(o.Uses, loaded.variables.use)
	} else {
		unnamed = loaded.variables
	}
	if err := o.launch.args.Pack(loaded.params, args, unheld); err != nil {
		o.end()
		return nil, 0, nil, err
	}
	o.launch.describe(config, o.stream)
	o.Launch = probe.Launch(f.name)
	return o, function, unnamed, nil
}

// prepare loads f onto the stream's device if need be, and checks config in full. That
// can wait for the GPU, so it comes before the stream is locked.
func (f *function) prepare(kernel *life.Handle, stream *Stream, config *LaunchConfig) (*loadedFunction, error) {
	if err := kernel.Acquire("kernel"); err != nil {
		return nil, err
	}
	defer kernel.Ref.Release()
	q, err := stream.acquire()
	if err != nil {
		return nil, err
	}
	defer q.ref.Release()
	return f.check(q.context, config)
}

// describe translates a checked configuration for the driver.
func (l *launch) describe(config *LaunchConfig, stream cuda.Stream) {
	c := &l.config
	c.GridDimX, c.GridDimY, c.GridDimZ = uint32(config.Grid.X), uint32(max(config.Grid.Y, 1)), uint32(max(config.Grid.Z, 1))
	c.BlockDimX, c.BlockDimY, c.BlockDimZ = uint32(config.Block.X), uint32(max(config.Block.Y, 1)), uint32(max(config.Block.Z, 1))
	c.SharedMemBytes, c.HStream, c.Attrs, c.NumAttrs = uint32(config.SharedMemory), stream, nil, 0
	if config.Cluster.X != 0 {
		cluster := l.attribute(cuda.LaunchAttributeClusterDimension).ClusterDim()
		cluster.X, cluster.Y, cluster.Z = uint32(config.Cluster.X), uint32(config.Cluster.Y), uint32(config.Cluster.Z)
	}
	if config.Priority != 0 {
		*l.attribute(cuda.LaunchAttributePriority).Priority() = int32(config.Priority)
	}
	if config.Cooperative {
		*l.attribute(cuda.LaunchAttributeCooperative).Cooperative() = 1
	}
	if config.ProgrammaticDependency {
		*l.attribute(cuda.LaunchAttributeProgrammaticStreamSerialization).ProgrammaticStreamSerializationAllowed() = 1
	}
}

// attribute adds an attribute and returns its value to fill in.
func (l *launch) attribute(id cuda.LaunchAttributeID) *cuda.LaunchAttributeValue {
	attribute := &l.attributes[l.config.NumAttrs]
	*attribute = cuda.LaunchAttribute{ID: id}
	l.config.Attrs = &l.attributes[0]
	l.config.NumAttrs++
	return &attribute.Value
}
