package main

//go:generate go tool purecuda gen --type kernels --arch sm_75,sm_80,sm_90,sm_100,sm_120,compute_75 workers/kernel.cu

import "github.com/purecuda/purecuda/core"

// typedLaunches launches the kernel through the method that purecuda gen wrote.
func (f *fixture) typedLaunches(int) (loop, error) {
	generated, err := loadKernels(f.dev)
	f.own(generated)
	return func(n int) error {
		config := core.Grid1D(block, block)
		for i := range n {
			if err := generated.Axpy(f.stream, config, float32(i), f.x, f.y, f.out); err != nil {
				return err
			}
		}
		return nil
	}, err
}
