// Package cupti is the activity and callback APIs of CUPTI, for tracing what a
// GPU does, generated from their headers. Most programs want package core/profile.
//
// Functions mirror C, with an error in place of the status; docs/bindings.md has
// the rules. The library is opened by the first call. Without it, calls return an
// error that matches loader.ErrNotFound. A function that the installed version
// lacks returns one that matches [errors.ErrUnsupported]. A failure is
// an [*Error], which [errors.Is] matches with constants such as [ErrNotInitialized].
//
// Call [cuda.Init] first: without a driver, some versions of CUPTI crash.
//
// Each kind of record has a numbered type for each of its layouts, and the
// installed CUPTI writes the newest that it knows. A later layout can be longer,
// so read a record through a pointer to the earliest type with the fields that
// you need, such as [ActivityKernel9] for CUDA 12 and 13.
package cupti
