package checkpoint_test

import (
	"testing"

	"github.com/purecuda/purecuda/core/checkpoint"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[checkpoint.State](t, nil, apitest.Options{})
}
