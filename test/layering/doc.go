// Package layering holds the test of which packages may import which.
package layering
