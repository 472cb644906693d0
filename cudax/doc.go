// Package cudax holds the types that NVIDIA's libraries share: those of
// library_types.h, and [Pointer]. Its subpackages are the libraries' C APIs.
// Most programs want the packages under compute, which are built on them.
package cudax
