package loader_test

import (
	"testing"

	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/loader"
)

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[loader.Library](t, nil, apitest.Options{})
	apitest.Check[loader.Version](t, nil, apitest.Options{})
	apitest.Check[loader.Error](t, nil, apitest.Options{Succeeds: []string{"Unwrap"}})
}
