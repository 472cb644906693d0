package tensor_test

import (
	"testing"

	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[tensor.DType](t, nil, apitest.Options{})
}
