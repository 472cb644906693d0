// Package stored checks that what an earlier release wrote still opens.
//
// The code of commit 9b8a7ae wrote testdata and scale_gen_test.go, from
// testdata/scale.cu with NVRTC 12.9. Never write them again: a new format gets new
// files beside them.
package stored
