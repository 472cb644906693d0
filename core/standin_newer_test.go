package core_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func TestStandInCoschedulingReachesTheDriver(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		all, err := r.dev.SMs()
		require.NoError(t, err)
		parts, rest, err := all.Split(core.SMGroup{Count: 16, Coscheduled: 4, PreferredCoscheduled: 8})
		require.NoError(t, err)
		assert.Equal(t, []int{16, 4, all.Count() - 16}, []int{parts[0].Count(), parts[0].Alignment(), rest.Count()})
		calls := r.Calls("cuDevSmResourceSplit")
		require.Len(t, calls, 1)
		assert.Equal(t, "count=16 coscheduled=4 preferred=8", calls[0].Detail)
	})
}

func TestStandInDeviceNodeUpdateIsAskedOnlyOfNewDrivers(t *testing.T) {
	for version, want := range map[int]bool{13020: false, 13030: true} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			onStandIn(t, standin.Options{Version: version}, func(r *rig) {
				attributes, err := r.kernel("nop").Attributes(r.dev)
				require.NoError(t, err)
				assert.Equal(t, want, attributes.DeviceNodeUpdate)
			})
		})
	}
}
