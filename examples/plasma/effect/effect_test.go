package effect

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

func TestKernelCompiles(t *testing.T) {
	_, err := jit.Compile(t.Context(), source, &jit.Options{Arch: "sm_90"})
	if errors.Is(err, loader.ErrNotFound) {
		testenv.Missing(t, "%v", err)
	}
	require.NoError(t, err)
}

func TestCheckNoticesTheFrameBefore(t *testing.T) {
	frame := Expected(64, 36, 1).Pix
	assert.NoError(t, Check(frame, 64, 36, 1))
	assert.ErrorContains(t, Check(frame, 64, 36, 1+1.0/60), "should be")
	assert.ErrorContains(t, Check(frame[4:], 64, 36, 1), "should have")
}
