package collective_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

func TestIDTravels(t *testing.T) {
	raw := sequence(128, func(i int) byte { return byte(2 * i) })
	var id, back collective.ID
	require.NoError(t, id.UnmarshalBinary(raw))
	data, err := id.MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, raw, data)

	encoded, err := json.Marshal(id)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &back))
	assert.Equal(t, id, back)

	text := id.String()
	for _, saved := range []string{"\ufeff" + text + "\r\n", " " + strings.ToUpper(text), text[:60] + "\n" + text[60:]} {
		back = collective.ID{}
		require.NoError(t, back.UnmarshalText([]byte(saved)))
		assert.Equal(t, id, back)
	}
	for want, bad := range map[string]string{"has 255 bytes": text[1:], "has 0 bytes": "", "invalid byte": "g" + text[1:], "is empty": strings.Repeat("0", 256)} {
		assert.ErrorContains(t, back.UnmarshalText([]byte(bad)), want)
		assert.Equal(t, id, back)
	}
	assert.ErrorContains(t, back.UnmarshalBinary(bytes.Repeat(raw, 2)), "this has 256")
	_, err = collective.ID{}.MarshalText()
	assert.ErrorContains(t, err, "is empty")
}

func TestNilAndZero(t *testing.T) {
	for _, comm := range []*collective.Comm{nil, {}} {
		comm.Abort()
		assert.NoError(t, comm.Close())
		assert.Zero(t, comm.Rank()+comm.Size())
		assert.Nil(t, comm.Device())
		_, split := comm.Split(t.Context(), 0, 0)
		for _, err := range []error{
			split, comm.Err(), comm.Barrier(t.Context(), nil), comm.Group(func(*collective.Comm) error { return nil }),
			collective.ReduceScatter[int32](t.Context(), nil, nil, nil, collective.Sum, comm),
		} {
			assert.ErrorIs(t, err, core.ErrClosed)
		}
	}
}

func TestWithoutNCCL(t *testing.T) {
	if !testenv.Isolate(t, "PURECUDA_LIB_NCCL=none") {
		return
	}
	_, err := collective.NewID()
	assert.ErrorIs(t, err, loader.ErrNotFound)
}
