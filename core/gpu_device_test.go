package core_test

import (
	"encoding/json"
	"errors"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestGPUDeviceLookup(t *testing.T) {
	dev := coretest.Device(t)
	byUUID, err := core.DeviceByUUID(dev.UUID())
	require.NoError(t, err)
	assert.Same(t, dev, byUUID)
	byBus, err := core.DeviceByPCIBusID(strings.ToLower(dev.PCIBusID()))
	require.NoError(t, err)
	assert.Same(t, dev, byBus)
	all, err := core.Devices()
	require.NoError(t, err)
	_, err = core.GetDevice(len(all))
	assert.ErrorIs(t, err, cuda.ErrInvalidDevice)
	free, err := dev.FreeMemory()
	require.NoError(t, err)
	assert.True(t, 0 < free && free < dev.TotalMemory(), "%d free of %d", free, dev.TotalMemory())
}

const propertiesScript = `
import json
from cuda.core import Device
d = Device(0)
p, values = d.properties, {}
for name in dir(p):
    if not name.startswith("_"):
        try: values[name] = int(getattr(p, name))
        except Exception: pass
print(json.dumps({"Identity": [d.name, d.uuid, d.pci_bus_id, "sm_" + d.arch], "Values": values}))
`

// flatProperties names every number in a device's properties as cuda.core would,
// in lower case, without underscores and with "max" for "maximum".
func flatProperties(dev *core.Device, p core.Properties) map[string]int64 {
	node := func(id int, ok bool) int64 {
		if !ok {
			return -1
		}
		return int64(id)
	}
	flat := map[string]int64{
		"computecapabilitymajor": int64(dev.ComputeCapability().Major), "computecapabilityminor": int64(dev.ComputeCapability().Minor),
		"numaid": node(p.NUMANode()), "hostnumaid": node(p.HostNUMANode()), "memdecompressalgorithmmask": int64(p.MemDecompressAlgorithms),
	}
	units := regexp.MustCompile(`(khz|bits)$`)
	value := reflect.ValueOf(p)
	for i := range value.NumField() {
		name, field := units.ReplaceAllString(strings.ToLower(value.Type().Field(i).Name), ""), value.Field(i)
		switch {
		case !value.Type().Field(i).IsExported():
		case field.Kind() == reflect.Struct:
			flat[name+"x"], flat[name+"y"], flat[name+"z"] = field.Field(0).Int(), field.Field(1).Int(), field.Field(2).Int()
		case field.Kind() == reflect.Array:
			stem, alternate := strings.CutSuffix(name, "alternate")
			for j, axis := range []string{"width", "height", "depth"}[:field.Len()] {
				if j == field.Len()-1 && strings.HasSuffix(name, "layered") {
					axis = "layers"
				} else if alternate {
					axis += "alternate"
				}
				flat[stem+axis] = field.Index(j).Int()
			}
		case field.Kind() == reflect.Bool:
			flat[name] = map[bool]int64{true: 1}[field.Bool()]
		case field.CanUint():
			flat[name] = int64(int32(field.Uint()))
		default:
			flat[name], flat[name+"width"] = field.Int(), field.Int()
		}
	}
	return flat
}

func TestGPUPropertiesAgreeWithCUDACore(t *testing.T) {
	dev := coretest.Device(t)
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "python3"), "-c", propertiesScript).Output()
	if err != nil {
		testenv.Missing(t, "python3 with cuda.core: %v", err)
	}
	var theirs struct {
		Identity []string
		Values   map[string]int64
	}
	require.NoError(t, json.Unmarshal(out, &theirs))
	assert.Equal(t, theirs.Identity, []string{dev.Name(), dev.UUID().String(), dev.PCIBusID(), dev.Arch()})
	properties, err := dev.Properties()
	require.NoError(t, err)
	ours := flatProperties(dev, properties)
	require.Greater(t, len(theirs.Values), 130)
	for name, want := range theirs.Values {
		got, found := ours[strings.NewReplacer("_", "", "maximum_texture", "maxtexture", "maximum_surface", "maxsurface").Replace(name)]
		if assert.True(t, found, "nothing matches %s", name) {
			assert.Equal(t, want, got, name)
		}
	}
	t.Logf("compared %d properties", len(theirs.Values))
}

// usedSMs returns the multiprocessors that a large launch in c lands on.
func usedSMs(t *testing.T, c *core.Context, whichSM *core.Kernel) []uint32 {
	stream := coretest.Keep(c.NewStream(nil))(t)
	out := gpuZeros[uint32](t, stream, 4096)
	require.NoError(t, whichSM.Launch(stream, core.Grid1D(4096*256, 256), out))
	return slices.Compact(slices.Sorted(slices.Values(coretest.Download(t, stream, out))))
}

func TestGPUGreenContextsPartitionTheDevice(t *testing.T) {
	gputest.NeedDriver(t, 12, 5)
	dev, whichSM := coretest.Device(t), gpuKernel(t, "whichSM")
	all, err := dev.SMs()
	require.NoError(t, err)
	group := core.SMGroup{Count: all.MinGroup()}
	parts, rest, err := all.Split(group, group)
	require.NoError(t, err)
	assert.Equal(t, all.Count(), parts[0].Count()+parts[1].Count()+rest.Count())
	var seen []uint32
	for _, sms := range append(parts, rest) {
		green := coretest.Keep(dev.NewGreenContext([]core.SMs{sms}, nil))(t)
		has, err := green.SMs()
		require.NoError(t, err)
		assert.Equal(t, sms.Count(), has.Count())
		used := usedSMs(t, green, whichSM)
		assert.Len(t, used, sms.Count())
		seen = append(seen, used...)
		assert.NoError(t, green.Sync(t.Context()))
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(seen))), all.Count(), "no SM is in two contexts")
}

func TestGPUGreenContextFromManyGoroutines(t *testing.T) {
	gputest.NeedDriver(t, 12, 5)
	dev, late := coretest.Device(t), gpuKernel(t, "late")
	all, err := dev.SMs()
	require.NoError(t, err)
	green := coretest.Keep(dev.NewGreenContext([]core.SMs{all}, nil))(t)
	streams := make([]*core.Stream, 32)
	for i := range streams {
		streams[i] = coretest.Keep(green.NewStream(nil))(t)
	}
	assert.True(t, coretest.Keep(core.BorrowStream(streams[0].Handle(), nil))(t).Context().IsGreen())
	require.NoError(t, green.Close(), "its streams keep it")
	var workers sync.WaitGroup
	for i, stream := range streams {
		out := gpuZeros[int32](t, stream, 1)
		workers.Go(func() {
			got := make([]int32, 1)
			assert.NoError(t, errors.Join(late.Launch(stream, oneThread, out, int32(i), 15_000_000), out.CopyToHost(stream, got)))
			assert.Equal(t, int32(i), got[0])
		})
	}
	workers.Wait()
}

func TestGPUStructuredSplitsAndWorkqueues(t *testing.T) {
	dev, whichSM := coretest.Device(t), gpuKernel(t, "whichSM")
	all, err := dev.SMs()
	require.NoError(t, err)
	parts, _, err := all.Split(core.SMGroup{Count: 6, Coscheduled: 2}, core.SMGroup{Count: 2 * all.Alignment(), Backfill: true})
	if errors.Is(err, errors.ErrUnsupported) {
		assert.ErrorContains(t, err, "13.1")
		gputest.NeedDriver(t, 13, 1)
	}
	require.NoError(t, err)
	assert.Equal(t, []int{6, 2 * all.Alignment()}, []int{parts[0].Count(), parts[1].Count()})
	assert.Equal(t, []bool{false, true}, []bool{parts[0].Backfilled(), parts[1].Backfilled()})
	want := core.Workqueues{Concurrency: 3, Balanced: true}
	green := coretest.Keep(dev.NewGreenContext(parts[:1], &core.GreenContextOptions{Workqueues: &want}))(t)
	got, err := green.Workqueues()
	assert.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Len(t, usedSMs(t, green, whichSM), 6)
	whole, err := dev.Workqueues()
	assert.NoError(t, err)
	assert.Positive(t, whole.Concurrency)
}
