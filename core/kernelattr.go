package core

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/cuda"
)

// attributeReader reads integer attributes and keeps the first error.
type attributeReader[A any] struct {
	get   func(*int32, A) error
	value int32
	err   error
}

func (r *attributeReader[A]) int(attribute A) int {
	if r.err != nil {
		return 0
	}
	r.value = 0
	// An invalid value is a driver's answer about an attribute newer than itself.
	if err := r.get(&r.value, attribute); !errors.Is(err, cuda.ErrInvalidValue) {
		r.err = err
	}
	return int(r.value)
}

func (r *attributeReader[A]) bool(attribute A) bool { return r.int(attribute) != 0 }

func (r *attributeReader[A]) dim(x, y, z A) Dim3 { return Dim3{r.int(x), r.int(y), r.int(z)} }

func (f *function) attributes(dev *Device) *attributeReader[cuda.FunctionAttribute] {
	return &attributeReader[cuda.FunctionAttribute]{get: func(value *int32, attribute cuda.FunctionAttribute) error {
		return cuda.KernelGetAttribute(value, attribute, f.handle, dev.handle)
	}}
}

// KernelAttributes describes a kernel on one device. Sizes are in bytes.
type KernelAttributes struct {
	MaxThreadsPerBlock     int // the largest block that can be launched
	Registers              int // per thread
	LocalMemory            int // per thread
	ConstantMemory         int
	StaticSharedMemory     int // per block
	MaxDynamicSharedMemory int // per block; a launch raises it as needed
	// SharedMemoryCarveout is the preferred percentage of the L1 cache to use as
	// shared memory, or [cuda.SharedMemCarveoutDefault].
	SharedMemoryCarveout cuda.SharedCarveout

	PTXVersion    ComputeCapability // the virtual architecture that it was compiled for
	BinaryVersion ComputeCapability // the architecture of its machine code
	CacheModeCA   bool              // global loads are cached in L1

	ClusterRequired    bool // it must be launched with a cluster
	RequiredCluster    Dim3 // zero if any cluster will do
	NonPortableCluster bool // clusters may be larger than every GPU supports
	ClusterScheduling  cuda.ClusterSchedulingPolicy

	DeviceNodeUpdate bool // its graph nodes can be updated from the GPU; false before CUDA 13.3
}

// funcAttributeDeviceNodeUpdate is newer than the headers that package cuda is made from.
const funcAttributeDeviceNodeUpdate cuda.FunctionAttribute = 16

// Attributes returns the kernel's attributes on dev.
func (k *Kernel) Attributes(dev *Device) (a KernelAttributes, err error) {
	err = k.on(dev, func(*loadedFunction) error {
		r := k.function.attributes(dev)
		version := func(attribute cuda.FunctionAttribute) ComputeCapability {
			encoded := r.int(attribute)
			return ComputeCapability{encoded / 10, encoded % 10}
		}
		a = KernelAttributes{
			MaxThreadsPerBlock:     r.int(cuda.FuncAttributeMaxThreadsPerBlock),
			Registers:              r.int(cuda.FuncAttributeNumRegs),
			LocalMemory:            r.int(cuda.FuncAttributeLocalSizeBytes),
			ConstantMemory:         r.int(cuda.FuncAttributeConstSizeBytes),
			StaticSharedMemory:     r.int(cuda.FuncAttributeSharedSizeBytes),
			MaxDynamicSharedMemory: r.int(cuda.FuncAttributeMaxDynamicSharedSizeBytes),
			SharedMemoryCarveout:   cuda.SharedCarveout(r.int(cuda.FuncAttributePreferredSharedMemoryCarveout)),
			PTXVersion:             version(cuda.FuncAttributePTXVersion),
			BinaryVersion:          version(cuda.FuncAttributeBinaryVersion),
			CacheModeCA:            r.bool(cuda.FuncAttributeCacheModeCa),
			ClusterRequired:        r.bool(cuda.FuncAttributeClusterSizeMustBeSet),
			RequiredCluster:        r.dim(cuda.FuncAttributeRequiredClusterWidth, cuda.FuncAttributeRequiredClusterHeight, cuda.FuncAttributeRequiredClusterDepth),
			NonPortableCluster:     r.bool(cuda.FuncAttributeNonPortableClusterSizeAllowed),
			ClusterScheduling:      cuda.ClusterSchedulingPolicy(r.int(cuda.FuncAttributeClusterSchedulingPolicyPreference)),
			DeviceNodeUpdate:       dev.machine.version.AtLeast(13, 3) && r.bool(funcAttributeDeviceNodeUpdate),
		}
		return r.err
	})
	if err != nil {
		return KernelAttributes{}, err
	}
	return a, nil
}

// set sets consecutive attributes, from first on.
func (k *Kernel) set(dev *Device, first cuda.FunctionAttribute, values ...int) error {
	return k.on(dev, func(*loadedFunction) error {
		k.function.mu.Lock()
		defer k.function.mu.Unlock()
		for i, value := range values {
			attribute := first + cuda.FunctionAttribute(i)
			if err := cuda.KernelSetAttribute(attribute, int32(value), k.function.handle, dev.handle); err != nil {
				return fmt.Errorf("set %v to %d: %w", attribute, value, err)
			}
		}
		return nil
	})
}

// SetMaxDynamicSharedMemory sets the limit that the driver puts on launches on
// dev. Launches made here raise it as needed, so this is for other code that is
// given the kernel's handle. Like the other settings, it holds for every Kernel
// of that name from the library.
func (k *Kernel) SetMaxDynamicSharedMemory(dev *Device, size int) error {
	return k.on(dev, func(s *loadedFunction) error {
		if size < 0 || size > s.maxShared {
			return fmt.Errorf("%d bytes of dynamic shared memory is outside the range from 0 to %d", size, s.maxShared)
		}
		k.function.mu.Lock()
		defer k.function.mu.Unlock()
		return k.function.setShared(s, size)
	})
}

// SetSharedMemoryCarveout sets [KernelAttributes.SharedMemoryCarveout], a hint.
func (k *Kernel) SetSharedMemoryCarveout(dev *Device, percent cuda.SharedCarveout) error {
	if percent < cuda.SharedMemCarveoutDefault || percent > cuda.SharedMemCarveoutMaxShared {
		return fmt.Errorf("a carveout of %d is not a percentage", int(percent))
	}
	return k.set(dev, cuda.FuncAttributePreferredSharedMemoryCarveout, int(percent))
}

// SetRequiredCluster sets [KernelAttributes.RequiredCluster], unless the source
// has fixed it. The zero Dim3 removes the requirement.
func (k *Kernel) SetRequiredCluster(dev *Device, cluster Dim3) error {
	if cluster != (Dim3{}) {
		var err error
		if cluster, err = cluster.within("cluster", maxCluster); err != nil {
			return err
		}
	}
	return k.set(dev, cuda.FuncAttributeRequiredClusterWidth, cluster.X, cluster.Y, cluster.Z)
}

// SetNonPortableCluster sets [KernelAttributes.NonPortableCluster].
func (k *Kernel) SetNonPortableCluster(dev *Device, allow bool) error {
	value := 0
	if allow {
		value = 1
	}
	return k.set(dev, cuda.FuncAttributeNonPortableClusterSizeAllowed, value)
}

// SetClusterScheduling sets [KernelAttributes.ClusterScheduling].
func (k *Kernel) SetClusterScheduling(dev *Device, policy cuda.ClusterSchedulingPolicy) error {
	return k.set(dev, cuda.FuncAttributeClusterSchedulingPolicyPreference, int(policy))
}
