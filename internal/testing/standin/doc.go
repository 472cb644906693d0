// Package standin is a stand-in for the CUDA driver, for tests of what one
// healthy GPU cannot show: a failure at the Nth call, two devices, an old
// driver, a call in the wrong context, a stale handle. It runs no kernels and
// proves no feature.
//
//	func TestTwoDevices(t *testing.T) {
//		d := standin.Start(t, standin.Options{Devices: 2})
//		if d == nil {
//			return // the test has run in a child process
//		}
//		...
//	}
//
// # How it behaves
//
// Device memory is host memory, so copies and fills happen. Work runs inside the
// call that submits it unless its stream is paused, is waiting, or has a latency.
// One thread made in C runs all host functions. Libraries load from PTX, of
// which only the declarations are read (see [PTX]), and launches are recorded.
// A graph's nodes run one after another, and a condition keeps its first value.
//
// These are violations, which fail the test when it ends:
//
//   - a handle or address that is stale, of the wrong kind, or out of bounds;
//   - work that reaches memory before its allocation or after its release, in
//     stream order, or whose library or context has gone before it runs;
//   - a call with no context that needs one, an event recorded on a stream of
//     another context, or a green context current on two threads;
//   - a context left pushed, or a thread's capture mode left changed;
//   - any call from a host function.
//
// # Adding to it
//
// Every file in the folder driver is compiled, against the real cuda.h, with
// warnings as errors. driver/standin.h explains the macros. A kind of handle is
// a struct that starts with an Object, and a function is defined under its exact
// versioned name:
//
//	typedef struct { Object object; size_t width; } Array;
//
//	CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *d) {
//		ENTER();    // locks, logs, and fails if the test asked for that
//		CURRENT(c); // needs a current context
//		Array *a = NEW(Array, c);
//		a->width = d->Width;
//		note("width=%zu", d->Width); // shows in Call.Detail
//		*array = HANDLE(a);
//		return CUDA_SUCCESS;
//	}
//
//	CUresult cuArrayDestroy(CUarray array) {
//		ENTER_RELEASE();
//		USE(Array, a, array); // refuses a stale or wrong handle
//		object_end(&a->object);
//		return released(a->object.context);
//	}
//
// Put a function that came after CUDA 12.0 inside #if SINCE(major, minor). Work
// for a stream is an Op given to submit. To let a test set or read something,
// define CONTROL(name, ...) and call it with [Driver.Control] or [Driver.Text].
package standin
