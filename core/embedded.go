package core

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/code/bundle"
	"github.com/purecuda/purecuda/internal/life"
)

// Embedded is the code that "purecuda gen" put into a Go file, loaded for a
// device. It is for that file to use; programs call the file's typed methods.
type Embedded struct {
	library *Library
	dev     *Device
	kernels []*Kernel
}

// LoadEmbedded loads the best of the generated code for dev: the nearest cubin,
// or else PTX, which the driver compiles before this returns. The named kernels
// are made ready to launch. The caller closes the result.
//
// If nothing suits the device and its driver, the error matches
// [errors.ErrUnsupported], and says what there is and what is needed. Damaged
// code gives [ErrInvalidCode].
func LoadEmbedded(dev *Device, code string, kernels ...string) (*Embedded, error) {
	if err := dev.usable(); err != nil {
		return nil, err
	}
	images, err := bundle.Decode(code)
	if err != nil {
		return nil, fmt.Errorf("load embedded kernels: %w: %w", ErrInvalidCode, err)
	}
	capability := dev.ComputeCapability()
	driver := dev.machine.version
	images, err = bundle.Choose(images, 10*capability.Major+capability.Minor, bundle.Release{Major: driver.Major, Minor: driver.Minor})
	if err != nil {
		return nil, unsupported.Errorf("load embedded kernels on %v: %v", dev, err)
	}
	for _, image := range images {
		e := &Embedded{dev: dev}
		if err = e.load(image, kernels); err == nil {
			return e, nil
		}
		// Some GPUs, such as Jetson's, refuse the cubins of their own generation.
		if err = errors.Join(err, e.Close()); !errors.Is(err, cuda.ErrNoBinaryForGPU) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w; generate again with --arch %s: %w", err, dev.Arch(), errors.ErrUnsupported)
}

func (e *Embedded) load(image bundle.Image, kernels []string) error {
	data, err := image.Data()
	if err != nil {
		return fmt.Errorf("load embedded kernels: %w: %w", ErrInvalidCode, err)
	}
	code := new(ObjectCode)
	if err := code.UnmarshalBinary(data); err != nil {
		return fmt.Errorf("load embedded kernels: %w", err)
	}
	if e.library, err = Load(code); err != nil {
		return err
	}
	for _, name := range kernels {
		kernel, err := e.library.Kernel(name)
		if err != nil {
			return err
		}
		e.kernels = append(e.kernels, kernel)
		if _, err := kernel.Params(e.dev); err != nil {
			return err
		}
	}
	return nil
}

// Kernel returns the kernel that was named at index i of the list given to
// [LoadEmbedded], or nil. It is closed with e.
func (e *Embedded) Kernel(i int) *Kernel {
	if e == nil || uint(i) >= uint(len(e.kernels)) {
		return nil
	}
	return e.kernels[i]
}

// Library returns the loaded code. It is closed with e.
func (e *Embedded) Library() *Library {
	if e == nil {
		return nil
	}
	return e.library
}

// Close closes the kernels and the library, as [Library.Close] describes.
func (e *Embedded) Close() error {
	if e == nil {
		return nil
	}
	var err error
	for _, kernel := range e.kernels {
		err = errors.Join(err, kernel.Close())
	}
	return errors.Join(err, e.library.Close())
}

// EmbeddedGlobal is [Global] for the device that e was loaded for.
func EmbeddedGlobal[T any](e *Embedded, name string) (*Buffer[T], error) {
	if e == nil {
		return nil, life.Closed("library")
	}
	return Global[T](e.library, e.dev, name)
}
