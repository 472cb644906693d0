package streams

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestGPUOrder(t *testing.T)     { orderScenarios.onGPU(t) }
func TestStandInOrder(t *testing.T) { orderScenarios.onStandIn(t) }

// follows checks that what then puts on r.b waits for what first puts on r.a.
func (r *rig) follows(first, then func(*core.Stream) error) {
	r.t.Helper()
	r.sync(r.a, r.b)
	resume := r.pause(r.a)
	r.ok(first(r.a), then(r.b))
	r.busy(r.b)
	resume()
	r.sync(r.b)
}

// overlaps checks that it does not.
func (r *rig) overlaps(first, then func(*core.Stream) error) {
	r.t.Helper()
	r.sync(r.a, r.b)
	resume := r.pause(r.a)
	r.ok(first(r.a), then(r.b))
	r.sync(r.b)
	resume()
	r.sync(r.a)
}

func filling(b *buffer, value uint32) func(*core.Stream) error {
	return func(s *core.Stream) error { return b.Fill(s, value) }
}

func copying(dst, src *buffer) func(*core.Stream) error {
	return func(s *core.Stream) error { return dst.CopyFrom(s, src) }
}

// sameMemory checks that work on x and on y is ordered both ways.
func (r *rig) sameMemory(x, y *buffer) {
	r.t.Helper()
	out := r.upload(r.a, make([]uint32, y.Len())...)
	r.follows(filling(x, 5), copying(out, y))
	assertAll(r.t, 5, r.read(r.a, out))
	r.follows(copying(out, y), filling(x, 6))
	assertAll(r.t, 5, r.read(r.b, out))
}

var orderScenarios = scenarios{
	"ReadsAndWrites": func(r *rig) {
		x, y, z := r.upload(r.a, 1, 2), r.upload(r.a, 0, 0), r.upload(r.a, 0, 0)
		r.sameMemory(x, x)
		r.follows(filling(x, 7), filling(x, 8))
		assert.Equal(r.t, []uint32{8, 8}, r.read(r.a, x))
		r.overlaps(copying(y, x), copying(z, x))
		r.overlaps(filling(r.slice(x, 0, 1), 1), filling(r.slice(x, 1, 2), 2))
		r.follows(filling(r.slice(x, 1, 2), 3), copying(y, x))
		assert.Equal(r.t, []uint32{1, 3}, r.read(r.b, y))
	},
	"KernelArguments": func(r *rig) {
		x, y, z := r.upload(r.a, 1), r.upload(r.a, 0), r.upload(r.a, 0)
		mixing := func(dst, src *buffer) func(*core.Stream) error {
			return func(s *core.Stream) error { return r.mix(s, dst, src, 0) }
		}
		r.overlaps(mixing(y, x), mixing(z, x))
		r.follows(mixing(y, x), mixing(z, y))
		r.follows(mixing(y, x), filling(x, 2))
	},
	"AnUploadIsSeenOnAnotherStream": func(r *rig) {
		for _, n := range []int{4, 1 << 18, 5 << 20} {
			x, host := coretest.Keep(core.Alloc[uint32](r.a, n))(r.t), make([]uint32, n)
			for round := range uint32(min(200, 1+(50<<18)/n)) {
				for i := range host {
					host[i] = round
				}
				r.ok(x.CopyFromHost(r.a, host))
				assertAll(r.t, round, r.read(r.b, x))
			}
		}
	},
	"CloseWhileAnotherStreamUsesIt": func(r *rig) {
		const n = 1 << 16
		for _, readers := range [][]*core.Stream{{r.b}, {r.b, r.stream()}} {
			x := must(core.Upload(r.a, slices.Repeat([]uint32{7}, n)))(r.t)
			var results []*buffer
			var resumes []func()
			for _, s := range readers {
				out := r.upload(s, make([]uint32, n-1)...)
				results, resumes = append(results, out), append(resumes, r.pause(s))
				r.ok(out.CopyFrom(s, r.slice(x, 1, n)))
			}
			r.ok(x.Close(), coretest.Keep(core.Alloc[uint32](r.a, n))(r.t).Fill(r.a, 9))
			r.sync(r.a) // the free holds up no other stream
			for i, out := range results {
				resumes[i]()
				assertAll(r.t, 7, r.read(r.a, out))
			}
		}
	},
	"FourStreamsReadOneBufferAndWriteParts": func(r *rig) {
		streams := []*core.Stream{r.a, r.b, r.stream(), r.stream()}
		x, out := r.upload(r.a, 4), r.upload(r.a, 0, 0, 0, 0)
		var resumes []func()
		for i, s := range streams {
			op := must(s.Begin())(r.t)
			from, to := op.Read(x), op.Write(r.slice(out, i, i+1))
			r.ok(op.Do(func(s cuda.Stream) error {
				resumes = append(resumes, r.hold(s))
				return cuda.MemcpyAsync(to, from, 4, s)
			}))
			op.End()
		}
		for i, s := range slices.Backward(streams) {
			resumes[i]()
			r.sync(s) // while those before it are held
		}
		assertAll(r.t, 4, r.read(r.b, out))
	},
	"DoubleBufferingKeepsItsOverlap": func(r *rig) {
		slots, out := []*buffer{r.upload(r.a, 0), r.upload(r.a, 0)}, []*buffer{r.upload(r.b, 0), r.upload(r.b, 0)}
		for i := range 4 {
			r.ok(slots[i%2].Fill(r.a, uint32(i)), out[i%2].CopyFrom(r.b, slots[i%2]))
		}
		r.ok(slots[1].Fill(r.a, 4))
		r.ok(out[0].CopyFrom(r.b, slots[0]))
		resume := r.pause(r.b)
		r.ok(out[1].CopyFrom(r.b, slots[1]), slots[0].Fill(r.a, 5))
		r.sync(r.a) // it waits for the reader of its own slot only
		resume()
		assert.Equal(r.t, []uint32{2, 4}, append(r.read(r.a, out[0]), r.read(r.a, out[1])...))
	},
	"UnorderedViews": func(r *rig) {
		x, y := must(core.Upload(r.a, []uint32{1}))(r.t), r.upload(r.a, 0)
		r.overlaps(filling(x.AsUnordered(), 2), filling(x.AsUnordered(), 2))
		r.overlaps(filling(x, 3), filling(x.AsUnordered(), 3))
		resume := r.pause(r.b)
		r.ok(y.CopyFrom(r.b, x.AsUnordered()), x.Close(), r.upload(r.a, 9).Fill(r.a, 9))
		resume()
		assert.Equal(r.t, []uint32{3}, r.read(r.a, y), "it is not freed under them")
		r.follows(func(s *core.Stream) error {
			x = coretest.Keep(core.Alloc[uint32](s, 1))(r.t)
			return nil
		}, func(s *core.Stream) error { return x.AsUnordered().Fill(s, 1) })
	},
	"ReadOnlyViewsAreNotWritten": func(r *rig) {
		x, y := r.upload(r.a, 1, 2).AsReadOnly(), r.upload(r.a, 0, 0)
		g := coretest.Keep(graph.New(r.dev))(r.t)
		op := must(r.b.Begin())(r.t)
		defer op.End()
		assert.Zero(r.t, op.Write(x))
		for i, err := range []error{
			x.Fill(r.a, 0), r.slice(x, 0, 1).Fill(r.a, 0), x.CopyFrom(r.a, y), x.CopyFromHost(r.a, []uint32{0, 0}),
			second(x.IO(r.a).WriteAt([]byte{0}, 0)), memory.CopyBatch(r.a, []memory.Transfer{{Dst: x, Src: y}}, nil), second(g.AddFill(graph.FillParams{Dst: x})),
			tensor.CopyFromHost(r.a, must(tensor.Of(x))(r.t), []uint32{0, 0}), op.Do(func(cuda.Stream) error { return nil }),
		} {
			assert.ErrorContains(r.t, err, "read-only", i)
		}
		assert.Equal(r.t, []uint32{1, 2}, r.read(r.a, x))
	},
	"OtherNamesForTheSameMemory": func(r *rig) {
		x := r.upload(r.a, 0, 0)
		wrap := func(low, n int) *buffer {
			return coretest.Keep(core.Borrow[uint32](r.slice(x, low, 2).Ptr(), n, nil))(r.t)
		}
		r.sameMemory(x, coretest.Keep(x.Retain())(r.t))
		r.sameMemory(x, wrap(1, 1))
		global := func() *buffer { return coretest.Keep(core.Global[uint32](r.lib, r.dev, "table"))(r.t) }
		r.sameMemory(global(), global())
		imported := coretest.Keep(tensor.FromDLPack(must(must(tensor.Of(x))(r.t).ToDLPack(nil))(r.t), nil))(r.t)
		r.sameMemory(must(core.Reinterpret[uint32](imported))(r.t), x)

		virtual := must(memory.NewVirtual(r.dev, nil))(r.t)
		small := coretest.Keep(core.AllocFrom[uint32](r.a, virtual, 2))(r.t)
		r.sameMemory(coretest.Keep(memory.Grow(r.a, small, 1<<20, nil))(r.t), small)
		assert.ErrorContains(r.t, coretest.Keep(memory.Grow(r.a, small.AsReadOnly(), 4, nil))(r.t).Fill(r.a, 0), "read-only")
	},
	"MemoryBorrowedFromAPoolWaitsForItsAllocation": func(r *rig) {
		pool := coretest.Keep(memory.NewDevicePool(r.dev, nil))(r.t)
		r.ok(must(core.AllocFrom[uint32](r.a, pool, 1))(r.t).Close())
		var x *buffer
		r.follows(func(s *core.Stream) error {
			x = coretest.Keep(core.Borrow[uint32](must(pool.Allocate(s, 4))(r.t), 1, &core.BorrowOptions{Resource: pool, Stream: s}))(r.t)
			return nil
		}, func(s *core.Stream) error { return x.Fill(s, 1) })
	},
	"DiscardingIsAWrite": func(r *rig) {
		matrix := must(tensor.Of(coretest.Keep(core.AllocFrom[uint32](r.a, memory.Managed(), 4))(r.t), 2, 2))(r.t)
		assert.ErrorContains(r.t, memory.Discard(r.a, must(matrix.Index(1, 0))(r.t)), "not contiguous")
		assert.ErrorContains(r.t, memory.Discard(r.a, must(matrix.AsReadOnly())(r.t)), "read-only")
	},
	"TensorViews": func(r *rig) {
		x := r.upload(r.a, 0, 0, 0, 0)
		matrix := must(tensor.Of(x, 2, 2))(r.t)
		using := func(v *tensor.View, err error) func(*core.Stream) error {
			r.ok(err)
			return func(s *core.Stream) error { return r.kernels["mix"].Launch(s, one, v, v, int32(0), time.Duration(0)) }
		}
		r.overlaps(using(matrix.Index(0, 0)), using(matrix.Index(0, 1)))
		r.follows(using(matrix.Index(0, 1)), filling(r.slice(x, 3, 4), 1))
		r.overlaps(using(matrix.AsReadOnly()), using(matrix.AsReadOnly()))
		assert.ErrorContains(r.t, second(core.Reinterpret[uint32](must(matrix.Index(1, 0))(r.t))), "not contiguous")
		assert.ErrorContains(r.t, must(core.Reinterpret[int32](must(matrix.AsReadOnly())(r.t)))(r.t).Fill(r.a, 0), "read-only")
	},
	"PinnedMemoryAndCallbacks": func(r *rig) {
		pinned := func() *buffer { return coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 1))(r.t) }
		x, p, q := r.upload(r.a, 8), pinned(), pinned()
		r.follows(copying(p, x), func(s *core.Stream) error { return q.CopyByCPU(s, p) })
		assert.Equal(r.t, []uint32{8}, r.read(r.a, q))
		r.follows(filling(x, 9), func(s *core.Stream) error { return memory.CopyBatch(s, []memory.Transfer{{Dst: p, Src: x}}, nil) })
		time.AfterFunc(10*time.Millisecond, r.pause(r.a))
		r.ok(q.Fill(r.a, 1))
		assert.Equal(r.t, []uint32{1}, r.read(r.b, q))
	},
	"ABatchThatReadsEarly": func(r *rig) {
		gputest.NeedDriver(r.t, 12, 8)
		source, y := coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 1))(r.t), r.upload(r.a, 0)
		for _, when := range []memory.SourceOrder{memory.DuringCall, memory.AnyTime} {
			var resumed atomic.Bool
			resume := r.pause(r.a)
			r.ok(source.Fill(r.a, uint32(when)))
			time.AfterFunc(30*time.Millisecond, func() { resumed.Store(true); resume() })
			r.ok(memory.CopyBatch(r.b, []memory.Transfer{{Dst: y, Src: source}}, &memory.CopyOptions{SourceOrder: when}))
			assert.True(r.t, resumed.Load() || when == memory.AnyTime)
			assert.Equal(r.t, []uint32{uint32(when)}, r.read(r.b, y))
		}
	},
	"AFreeNodeComesAfterAllOfTheMemory": func(r *rig) {
		allocates, frees := coretest.Keep(graph.New(r.dev))(r.t), coretest.Keep(graph.New(r.dev))(r.t)
		x := must(core.Reinterpret[uint32](must(must(allocates.AddAlloc(graph.AllocParams{Size: 8}))(r.t).Buffer())(r.t)))(r.t)
		r.ok(second(frees.AddFree(r.slice(x, 0, 1))), coretest.Keep(allocates.Instantiate(nil))(r.t).Launch(r.a))
		r.follows(filling(r.slice(x, 1, 2), 1), coretest.Keep(frees.Instantiate(nil))(r.t).Launch)
	},
	"ACaptureFreesWhatItAllocates": func(r *rig) {
		g := coretest.Keep(graph.Capture(r.a, func(*graph.Builder) error {
			x := must(core.Alloc[uint32](r.a, 1))(r.t)
			assert.ErrorIs(r.t, x.CloseOn(r.b), core.ErrCapturing)
			return x.CloseOn(r.a)
		}, nil))(r.t)
		assert.Len(r.t, slices.Collect(must(g.Nodes())(r.t)), 2)
	},
	"HostOfAnUnorderedViewWaitsForTheAllocationAlone": func(r *rig) {
		pool := coretest.Keep(memory.NewPinnedPool(memory.NearDevice(r.dev), nil))(r.t)
		r.ok(must(core.AllocFrom[uint32](r.a, pool, 1))(r.t).Close()) // so that the pool has memory
		var resumed atomic.Bool
		resume := r.pause(r.a)
		p := coretest.Keep(core.AllocFrom[uint32](r.a, pool, 1))(r.t)
		time.AfterFunc(20*time.Millisecond, func() { resumed.Store(true); resume() })
		r.ok(second(p.AsUnordered().Host()))
		assert.True(r.t, resumed.Load())

		defer r.pause(r.a)()
		r.ok(p.Fill(r.a, 1), second(p.AsUnordered().Host()))
	},
	"HostWaitsForTheWorkOnItsElements": func(r *rig) {
		p := coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 2))(r.t)
		low, high, x := r.slice(p, 0, 1), r.slice(p, 1, 2), r.upload(r.b, 7)
		copy(must(p.Host())(r.t), []uint32{1, 2})
		r.sync(r.b)

		resume := r.pause(r.b)
		r.ok(low.CopyFrom(r.b, x), x.CopyFrom(r.b, high))
		assert.Equal(r.t, []uint32{2}, must(high.AsReadOnly().Host())(r.t), "which the paused stream only reads")
		r.expires(func(ctx context.Context) error { return second(low.HostContext(ctx)) })
		time.AfterFunc(20*time.Millisecond, resume)
		assert.Equal(r.t, []uint32{7}, must(low.Host())(r.t))
	},
	"HostInACaptureWaitsForTheWorkThatRuns": func(r *rig) {
		p := coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 1))(r.t)
		must(p.Host())(r.t)[0] = 1
		resume := r.pause(r.b)
		r.ok(p.Fill(r.b, 2))
		coretest.Keep(graph.Capture(r.a, func(*graph.Builder) error {
			r.ok(p.Fill(r.a, 3))
			time.AfterFunc(20*time.Millisecond, resume)
			assert.Equal(r.t, []uint32{2}, must(p.Host())(r.t))
			return nil
		}, nil))(r.t)
	},
	"TexturesAndArrays": func(r *rig) {
		x, out := r.upload(r.a, 3, 4), r.upload(r.a, 0, 0)
		array := coretest.Keep(texture.NewArray[uint32](r.a.Context(), texture.Shape{Width: 2}, nil))(r.t)
		sampled := coretest.Keep(texture.New(array, nil))(r.t)
		load := func(s *core.Stream) error { return array.CopyFrom(s, x) }
		store := func(s *core.Stream) error { return array.CopyTo(s, x) }
		sample := func(s *core.Stream) error { return r.kernels["sample"].Launch(s, core.Grid1D(2, 2), out, sampled) }
		r.follows(load, sample)
		if r.fake == nil {
			assert.Equal(r.t, []uint32{3, 4}, r.read(r.a, out))
		}
		r.follows(sample, load)
		r.overlaps(sample, store)
		r.follows(filling(x, 5), load)
		r.ok(x.Fill(r.a, 0), store(r.b))
		assert.Equal(r.t, []uint32{5, 5}, r.read(r.a, x))
	},
	"OtherNamesForTheSameArray": func(r *rig) {
		type array = texture.Array[uint32]
		x, y := r.upload(r.a, 3, 4), r.upload(r.a, 0, 0)
		loading := func(a *array, from *buffer) func(*core.Stream) error {
			return func(s *core.Stream) error { return a.CopyFrom(s, r.slice(from, 0, a.Len())) }
		}
		storing := func(a *array) func(*core.Stream) error {
			return func(s *core.Stream) error { return a.CopyTo(s, r.slice(y, 0, a.Len())) }
		}
		borrow := func(handle cuda.Array) *array {
			return coretest.Keep(texture.BorrowArray[uint32](r.dev, handle, nil))(r.t)
		}
		own := coretest.Keep(texture.NewArray[uint32](r.dev, texture.Shape{Width: 2}, nil))(r.t)
		r.follows(loading(own, x), storing(borrow(own.Handle())))
		assert.Equal(r.t, []uint32{3, 4}, r.read(r.a, y))

		mipmap := coretest.Keep(texture.NewMipmap[uint32](r.dev, texture.Shape{Width: 2}, 2, nil))(r.t)
		again := coretest.Keep(texture.BorrowMipmap[uint32](r.dev, mipmap.Handle(), nil))(r.t)
		small := coretest.Keep(mipmap.Level(1))(r.t)
		r.follows(loading(small, x), storing(coretest.Keep(again.Level(1))(r.t)))
		r.follows(storing(borrow(small.Handle())), loading(small, x))
		r.overlaps(loading(borrow(small.Handle()), x), loading(coretest.Keep(again.Level(0))(r.t), x))

		var foreign cuda.Array
		r.ok(r.a.Context().Do(func() error {
			return cuda.Array3DCreate(&foreign, &cuda.Array3DDescriptor{Width: 2, Format: cuda.ADFormatUnsignedInt32, NumChannels: 1})
		}))
		first := borrow(foreign)
		r.follows(func(s *core.Stream) error { return errors.Join(loading(first, x)(s), first.Close()) },
			func(s *core.Stream) error { return storing(borrow(foreign))(s) })
		assert.Equal(r.t, []uint32{3, 4}, r.read(r.a, y))
		r.ok(r.a.Context().Do(func() error { return cuda.ArrayDestroy(foreign) }))
	},
	"AGraphLaunchIsOneOperation": func(r *rig) {
		x, y, z := r.upload(r.a, 1), r.upload(r.a, 0), r.upload(r.a, 0)
		g := coretest.Keep(graph.New(r.dev))(r.t)
		node := must(g.AddCopy(graph.CopyParams{Dst: y, Src: x}))(r.t)
		exec := coretest.Keep(g.Instantiate(nil))(r.t)
		r.follows(filling(x, 2), exec.Launch)
		r.follows(exec.Launch, copying(z, y))
		assert.Equal(r.t, []uint32{2}, r.read(r.a, z))
		r.overlaps(exec.Launch, copying(z, x))
		r.ok(exec.SetCopy(node, graph.CopyParams{Dst: y, Src: z}))
		r.follows(filling(z, 3), exec.Launch)
		assert.Equal(r.t, []uint32{3}, r.read(r.a, y))
	},
	"BranchesOfACaptureGetEdges": func(r *rig) {
		x, y, z := r.upload(r.a, 1), r.upload(r.a, 0), r.upload(r.a, 0)
		g := coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			left, right := must(b.Fork())(r.t).Stream(), must(b.Fork())(r.t).Stream()
			r.ok(x.Fill(r.a, 2), y.CopyFrom(left, x), z.CopyFrom(right, x))
			return nil
		}, nil))(r.t)
		assert.Len(r.t, slices.Collect(must(g.Edges())(r.t)), 2, "each reader follows the writer, and not the other")
	},
	"AForkComesAfterAnEarlierJoin": func(r *rig) {
		coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			spin := r.kernels["spin"]
			r.ok(spin.Launch(r.a, one, int64(0)))
			first := must(b.Fork())(r.t)
			r.ok(spin.Launch(first.Stream(), one, int64(0)), b.Join(first))
			assert.Contains(r.t, must(must(b.Fork())(r.t).Tail())(r.t), must(first.LastKernel())(r.t))
			return nil
		}, nil))(r.t)
	},
	"UnorderedWorkOnAStreamMadeLater": func(r *rig) {
		r.ok(r.b.Close())
		x, resume := r.upload(r.a, 1).AsUnordered(), func() {}
		r.ok(r.a.Do(func(s cuda.Stream) error {
			resume = r.hold(s)
			return cuda.MemsetD32Async(x.Ptr(), 1, 1, s)
		}, x))
		later := r.stream()
		r.ok(x.Fill(later, 1))
		r.sync(later)
		resume()
	},
	"NoOrderOutOfACapture": func(r *rig) {
		x, y, z := r.upload(r.a, 1), r.upload(r.a, 0), r.upload(r.a, 0)
		g := coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			r.ok(y.CopyFrom(r.a, x), z.CopyFrom(r.b, x))
			for _, err := range []error{z.CopyFrom(r.b, y), x.Fill(r.b, 0), y.CopyToHost(r.b, make([]uint32, 1))} {
				assert.ErrorIs(r.t, err, core.ErrCapturing)
				assert.ErrorContains(r.t, err, "outside the capture")
			}
			fork, again := must(b.Fork())(r.t), must(b.NewCondition(1))(r.t)
			r.ok(z.Fill(fork.Stream(), 2))
			return b.If(again, func(body *graph.Builder) error {
				assert.ErrorContains(r.t, z.Fill(body.Stream(), 3), "join that branch")
				return y.Fill(body.Stream(), 4)
			})
		}, nil))(r.t)
		r.ok(coretest.Keep(g.Instantiate(nil))(r.t).Launch(r.b))
		assert.Equal(r.t, []uint32{4, 2}, append(r.read(r.a, y), r.read(r.a, z)...))
	},
	"DefaultAndGreenStreams": func(r *rig) {
		gputest.NeedDriver(r.t, 12, 5)
		groups, _, err := must(r.dev.SMs())(r.t).Split(core.SMGroup{Count: 16})
		r.ok(err)
		green := coretest.Keep(coretest.Keep(r.dev.NewGreenContext(groups, nil))(r.t).NewStream(nil))(r.t)
		borrowed := coretest.Keep(core.BorrowStream(coretest.Keep(green.Context().NewStream(nil))(r.t).Handle(), nil))(r.t)
		assert.True(r.t, borrowed.Context().IsGreen())
		x := r.upload(r.a, 0)
		for _, r.b = range []*core.Stream{green, borrowed, r.a.Context().LegacyStream(), r.a.Context().PerThreadStream()} {
			r.sameMemory(x, x)
		}
		r.a, r.b = green, r.stream()
		r.sameMemory(x, x)
	},
}

func TestGPUKernelsSignalThroughAnUnorderedView(t *testing.T) {
	onGPU(t, func(r *rig) {
		flags := r.upload(r.a, 0, 0, 0, 0)
		r.ok(r.b.WaitStream(r.a),
			r.kernels["meet"].Launch(r.a, one, flags.AsUnordered(), int32(0)),
			r.kernels["meet"].Launch(r.b, one, flags.AsUnordered(), int32(1)))
		r.sync(r.a, r.b)
		assert.Equal(t, []uint32{1, 1, 1, 1}, r.read(r.a, flags))
	})
}

func TestGPUGoroutinesTakeTurnsOnOneBuffer(t *testing.T) {
	onGPU(t, func(r *rig) {
		const goroutines, each = 16, 200
		total, unit := r.upload(r.a, 0), r.upload(r.a, 1)
		var all sync.WaitGroup
		for range goroutines {
			s := r.stream()
			all.Go(func() {
				for range each {
					assert.NoError(t, r.mix(s, total, unit, time.Microsecond))
				}
			})
		}
		all.Wait()
		var want uint32
		for range goroutines * each {
			want = 3*want + 1
		}
		assert.Equal(t, []uint32{want}, r.read(r.b, total))
	})
}

func TestStandInImportsOfVirtualMemory(t *testing.T) { onStandIn(t, standin.Options{}, importVirtual) }
func TestGPUImportsOfVirtualMemory(t *testing.T)     { onGPU(t, importVirtual) }

// Each import is at an address of its own.
func importVirtual(r *rig) {
	virtual, err := memory.NewVirtual(r.dev, &memory.VirtualOptions{Sharing: memory.ShareByFile})
	if errors.Is(err, errors.ErrUnsupported) && r.fake == nil {
		r.t.Skip(err)
	}
	r.ok(err)
	sent := func(b *buffer) *memory.Descriptor {
		d := coretest.Keep(memory.ExportBuffer(b))(r.t)
		return coretest.Keep(memory.NewDescriptor(must(d.MarshalBinary())(r.t), d.Files()...))(r.t)
	}
	open := func(d *memory.Descriptor) *buffer { return coretest.Keep(memory.ImportBuffer[uint32](r.b, d))(r.t) }

	n := virtual.Granularity() / 4
	small := coretest.Keep(core.AllocFrom[uint32](r.a, virtual, n))(r.t)
	large := coretest.Keep(memory.Grow(r.a, small, 2*n, nil))(r.t)
	head, tail, whole := sent(r.slice(small, 2, 3)), sent(r.slice(large, n+1, n+2)), sent(large)
	r.sameMemory(open(head), r.slice(large, 2, 3))
	r.ok(small.Close(), large.Close())

	x, y := open(head), open(tail)
	all := open(whole)
	r.sameMemory(x, r.slice(all, 2, 3))
	r.sameMemory(y, r.slice(all, n+1, n+2))
	r.overlaps(filling(y, 1), filling(r.slice(all, n, n+1), 2))

	chunks, _ := whole.Chunks()
	described := coretest.Keep(memory.DescribeChunks(chunks, 4))(r.t)
	r.sameMemory(open(described), open(described))
}

func TestStandInTensorMapsAndImportsAreOrdered(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x := r.upload(r.a, make([]uint32, 64)...)
		tiles := coretest.Keep(tensor.NewTiledMap(r.dev, must(tensor.Of(x, 8, 8))(t), []int{4, 4}, nil))(t)
		r.follows(filling(x, 1), func(s *core.Stream) error { return r.kernels["tiles"].Launch(s, one, tiles) })
		for _, late := range []bool{false, true} {
			r.follows(filling(x, 1), func(s *core.Stream) error {
				op := must(s.Begin())(t)
				defer op.End()
				if !late {
					op.Use(tiles)
				}
				return op.Do(func(cuda.Stream) error {
					if late {
						op.Use(tiles)
					}
					return nil
				})
			})
		}

		pool := coretest.Keep(memory.NewDevicePool(r.dev, &memory.PoolOptions{Shareable: true}))(t)
		matrix := must(tensor.Of(coretest.Keep(core.AllocFrom[uint32](r.a, pool, 4))(t), 2, 2))(t)
		assert.ErrorContains(t, second(memory.ExportBuffer(must(matrix.Permute(1, 0))(t))), "not contiguous")
		shared := coretest.Keep(core.AllocFrom[uint32](r.a, pool, 1))(t)
		resume := r.pause(r.a)
		r.ok(shared.Fill(r.a, 2))
		r.expires(func(ctx context.Context) error { return second(memory.ExportBufferContext(ctx, shared)) })
		time.AfterFunc(10*time.Millisecond, resume)
		exported := coretest.Keep(memory.ExportBuffer(shared))(t)
		assert.Equal(t, []byte{2, 0, 0, 0}, r.fake.Read(shared.Ptr(), 4), "another process could read it at once")
		r.sameMemory(coretest.Keep(memory.ImportBuffer[uint32](r.b, exported))(t), shared)

		r.ok(second(tiles.Descriptor())) // which gives the address away too
		r.sameMemory(coretest.Keep(core.Borrow[uint32](x.Ptr(), x.Len(), nil))(t), x)
	})
}

func TestStandInNoNeedlessCalls(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x, y, c := r.upload(r.a, 1), r.upload(r.a, 0), r.stream()
		event := coretest.Keep(r.dev.NewEvent(nil))(t)
		r.calls()
		r.ok(x.Fill(r.a, 1), y.CopyFrom(r.a, x), r.mix(r.a, x, y, 0), x.CopyFromHost(r.a, []uint32{1}))
		assert.Equal(t, []string{"cuMemsetD32Async", "cuMemcpyAsync", "cuLaunchKernelEx", "cuMemcpyHtoDAsync"}, r.calls())

		plan := coretest.Keep(core.NewRef(nil), nil)(t)
		r.ok(rawCopy(r.a, x, y, plan), rawCopy(r.a, x, y, plan))
		assert.NotContains(t, r.calls(), "cuEventRecord")

		for name, order := range map[string]func(){
			"an event":              func() { r.ok(r.a.Record(event), r.b.Wait(event)) },
			"WaitStream":            func() { r.ok(r.b.WaitStream(r.a)) },
			"a third stream":        func() { r.ok(c.WaitStream(r.a), c.Record(event), r.b.Wait(event)) },
			"Sync":                  func() { r.sync(r.a) },
			"Query":                 func() { assert.True(t, must(r.a.Query())(t)) },
			"a wait for an event":   func() { r.ok(r.a.Record(event), event.Sync(t.Context())) },
			"a wait for a third":    func() { r.ok(c.WaitStream(r.a), <-c.Done()) },
			"a wait for the device": func() { r.ok(r.dev.Sync(t.Context())) },
			"a download":            func() { r.read(r.a, y) },
		} {
			r.sync(r.b)
			r.ok(x.Fill(r.a, 2))
			order()
			r.calls()
			r.ok(x.Fill(r.b, 3))
			assert.Equal(t, []string{"cuMemsetD32Async"}, r.calls(), "after %s", name)
		}
	})
}

func TestStandInAFailedWaitLosesNoOrder(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x, y := r.upload(r.a, 1), r.upload(r.a, 0)
		r.follows(func(s *core.Stream) error {
			r.ok(x.Fill(s, 2))
			r.fake.Fail("cuStreamWaitEvent", standin.Injected)
			assert.ErrorIs(t, x.Fill(r.stream(), 3), standin.Injected)
			return nil
		}, copying(y, x))
		assert.Equal(t, []uint32{2}, r.read(r.b, y))
	})
}

func TestStandInTrackingStaysBounded(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		views, streams := testenv.Size(1_000_000), testenv.Size(10_000)
		x := coretest.Keep(core.Alloc[uint32](r.a, views))(t)
		history := bridge.HandleOf(x).Use.History
		for i := range views {
			s := []*core.Stream{r.a, r.b}[i/1000%2]
			require.NoError(t, bridge.Of[bridge.Stream](s).Queue.Submit(usesOf(r.slice(x, i, i+1)), unique.Handle[string]{}, nil, func() error { return nil }))
			if i%10_000 == 0 {
				r.fake.Forget()
			}
		}
		assert.Less(t, history.Len(), 80)

		for range streams {
			s := must(r.dev.NewStream(nil))(t)
			r.ok(s.Do(func(cuda.Stream) error { return nil }, x.AsReadOnly()), s.Close())
			r.fake.Forget()
		}
		assert.Less(t, history.Len(), 80)
		assert.Less(t, len(r.fake.Live("Event")), 80)
	})
}

func usesOf(b *buffer) []order.Use { return []order.Use{bridge.HandleOf(b).Use} }
