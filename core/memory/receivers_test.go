package memory_test

import (
	"testing"

	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[memory.Access](t, nil, apitest.Options{})
	apitest.Check[memory.DescriptorKind](t, nil, apitest.Options{})
	apitest.Check[memory.Location](t, nil, apitest.Options{})
	apitest.Check[memory.PoolID](t, nil, apitest.Options{})
}
