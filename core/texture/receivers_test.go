package texture_test

import (
	"testing"

	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[texture.Shape](t, nil, apitest.Options{})
}
