package jit_test

import (
	"testing"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[jit.Diagnostic](t, nil, apitest.Options{})
	apitest.Check[jit.DiskCache](t, nil, apitest.Options{})
	apitest.Check[jit.Key](t, nil, apitest.Options{})
	apitest.Check[jit.MemoryCache](t, nil, apitest.Options{})
	apitest.Check[jit.Error](t, nil, apitest.Options{Succeeds: []string{"Unwrap"}, Skip: []string{"Format"}})
	apitest.Check[jit.Options](t, nil, apitest.Options{Succeeds: []string{"Flags"}})
	apitest.Check[jit.LinkOptions](t, nil, apitest.Options{Succeeds: []string{"Flags"}})
}
