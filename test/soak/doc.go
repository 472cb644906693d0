// Package soak has one test, which works all the packages at once on a GPU from
// a thousand goroutines. PURECUDA_SOAK sets how long it runs, such as 2m.
package soak
