// Package transfer names the two ways that a copy between a Go slice and GPU
// memory can go.
package transfer

// Direction is one of those ways.
type Direction bool

// The directions.
const (
	ToDevice Direction = false
	ToHost   Direction = true
)
