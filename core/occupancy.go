package core

import (
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/option"
)

// MaxActiveBlocks returns how many blocks of the given number of threads and
// bytes of dynamic shared memory one multiprocessor of dev can run at once.
func (k *Kernel) MaxActiveBlocks(dev *Device, threads, sharedMemory int) (blocks int, err error) {
	err = k.on(dev, func(s *loadedFunction) (err error) {
		blocks, err = k.function.activeBlocks(s, threads, sharedMemory)
		return err
	})
	return blocks, err
}

func (s *loadedFunction) checkThreads(threads int) error {
	if threads < 1 || threads > s.maxThreads {
		return fmt.Errorf("a block of %d threads is outside the range from 1 to %d", threads, s.maxThreads)
	}
	return nil
}

// activeBlocks needs a current context on the device of s.
func (f *function) activeBlocks(s *loadedFunction, threads, shared int) (int, error) {
	if err := errors.Join(s.checkThreads(threads), f.allowShared(s, shared)); err != nil {
		return 0, err
	}
	blocks := blockCounts.Get().(*int32)
	defer blockCounts.Put(blocks)
	if err := cuda.OccupancyMaxActiveBlocksPerMultiprocessor(blocks, cuda.Function(f.handle), int32(threads), uint64(shared)); err != nil {
		return 0, err
	}
	return int(*blocks), nil
}

// blockCounts is heap storage for the driver's answer, which each cooperative launch needs.
var blockCounts = sync.Pool{New: func() any { return new(int32) }}

// AvailableSharedMemory returns how many bytes of dynamic shared memory each
// block can have while the given number of blocks share a multiprocessor of dev.
func (k *Kernel) AvailableSharedMemory(dev *Device, blocks, threads int) (size int, err error) {
	err = k.on(dev, func(s *loadedFunction) (err error) {
		if blocks < 1 {
			return fmt.Errorf("%d is not a number of blocks", blocks)
		}
		// The driver has a call for this, but its answer leaves out the memory that
		// it reserves in each block, and so can be too much.
		size = sort.Search(s.maxShared+1, func(shared int) bool {
			active := 0
			if err == nil {
				active, err = k.function.activeBlocks(s, threads, shared)
			}
			return active < blocks
		}) - 1
		if err == nil && size < 0 {
			return fmt.Errorf("%d blocks of %d threads do not fit on one multiprocessor of %v", blocks, threads, dev)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return size, nil
}

// OccupancyOptions constrains [Kernel.BestBlock] and [Kernel.SuggestConfig].
type OccupancyOptions struct {
	// MaxThreads is the largest block that the kernel is written for. Zero sets
	// no limit.
	MaxThreads int
	// SharedMemory is the number of bytes of dynamic shared memory for a block.
	SharedMemory int
	// SharedMemoryFor, if not nil, gives that number for each size of block instead.
	SharedMemoryFor func(threads int) int
}

func (o OccupancyOptions) shared(threads int) int {
	if o.SharedMemoryFor != nil {
		return o.SharedMemoryFor(threads)
	}
	return o.SharedMemory
}

// BestBlock returns the largest block that keeps the most threads running on
// dev, and how many such blocks fill the device.
func (k *Kernel) BestBlock(dev *Device, options *OccupancyOptions) (threads, blocks int, err error) {
	o := option.OrZero(options)
	err = k.on(dev, func(s *loadedFunction) error {
		if o.MaxThreads < 0 {
			return fmt.Errorf("MaxThreads is negative, %d", o.MaxThreads)
		}
		size, warp := s.maxThreads, max(1, s.limits.WarpSize)
		if o.MaxThreads > 0 {
			size = min(size, o.MaxThreads)
		}
		for ; size > 0; size = (size - 1) / warp * warp {
			shared := o.shared(size)
			if shared > s.maxShared {
				continue
			}
			perSM, err := k.function.activeBlocks(s, size, shared)
			if err != nil {
				return err
			}
			if filled := perSM * s.limits.MultiprocessorCount; size*filled > threads*blocks {
				threads, blocks = size, filled
			}
		}
		if threads == 0 {
			return fmt.Errorf("no block fits on %v, which has %d bytes of dynamic shared memory for one", dev, s.maxShared)
		}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	return threads, blocks, nil
}

// SuggestConfig returns a [Grid1D] for n threads, with the block from
// [Kernel.BestBlock] and its shared memory. It takes some microseconds, so keep
// the result.
func (k *Kernel) SuggestConfig(dev *Device, n int, options *OccupancyOptions) (LaunchConfig, error) {
	if n < 0 {
		return LaunchConfig{}, fmt.Errorf("cannot launch a negative number of threads, %d", n)
	}
	threads, _, err := k.BestBlock(dev, options)
	if err != nil {
		return LaunchConfig{}, err
	}
	config := Grid1D(n, threads)
	config.SharedMemory = option.OrZero(options).shared(threads)
	return config, nil
}

// MaxClusterSize returns the most blocks that a cluster can have in a launch
// like config on stream. It ignores config.Cluster, and needs compute
// capability 9.0.
func (k *Kernel) MaxClusterSize(stream *Stream, config LaunchConfig) (int, error) {
	config.Cluster = Dim3{}
	return k.askClusters(stream, config, cuda.OccupancyMaxPotentialClusterSize)
}

// MaxActiveClusters returns how many clusters of a launch like config can run on
// stream at once. It needs compute capability 9.0.
func (k *Kernel) MaxActiveClusters(stream *Stream, config LaunchConfig) (int, error) {
	return k.askClusters(stream, config, cuda.OccupancyMaxActiveClusters)
}

func (k *Kernel) askClusters(stream *Stream, config LaunchConfig, ask func(*int32, cuda.Function, *cuda.LaunchConfig) error) (int, error) {
	q, err := stream.acquire()
	if err != nil {
		return 0, err
	}
	defer q.ref.Release()
	var answer int32
	err = k.in(q.context, func(s *loadedFunction) error {
		if !s.limits.ClusterLaunch {
			return unsupported.Errorf("clusters need compute capability 9.0, which %v lacks", s.dev)
		}
		if err := k.function.checkShape(s, &config); err != nil {
			return err
		}
		l := new(launch)
		l.describe(&config, q.handle)
		return ask(&answer, cuda.Function(k.function.handle), &l.config)
	})
	return int(answer), err
}
