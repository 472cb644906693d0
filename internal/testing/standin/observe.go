package standin

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/cuda"
)

// Call is one call of a driver function.
type Call struct {
	Symbol  string       // such as "cuMemAlloc_v2"
	Context cuda.Context // what was current when it began, or zero
	Device  int          // that context's device, or -1
	Detail  string       // some of its arguments, such as "stream=0x1 size=64"
}

// Name returns the symbol without its revision, such as "cuMemAlloc".
func (c Call) Name() string { return functionName(c.Symbol) }

func functionName(symbol string) string {
	name, _, _ := strings.Cut(symbol, "_v")
	return name
}

// Launch is one kernel launch that the driver accepted.
type Launch struct {
	Kernel       string
	Stream       cuda.Stream
	Device       int
	Grid, Block  [3]int
	SharedMemory int
	// Attributes has the dimensions of a cluster, and the first 32 bits of any other value.
	Attributes map[cuda.LaunchAttributeID][3]int
	Args       []Bytes
}

// Bytes is the value of one kernel argument.
type Bytes []byte

// UnmarshalText reads hexadecimal digits.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

// Handle is something that was made and must still be destroyed.
type Handle struct {
	Kind   string // its type in the C files, such as "Stream" or "Memory"
	Value  uint64 // the handle, or the address of memory
	MadeBy string // a symbol
	Device int    // -1 if it belongs to none
	Size   int    // of memory
	// Reusable marks what package core keeps for next time: a plain event that was
	// last recorded on a stream that is still open, or a chunk for staging copies.
	Reusable bool
}

func (h Handle) String() string { return fmt.Sprintf("%s %#x from %s", h.Kind, h.Value, h.MadeBy) }

// Records decodes the JSON values that the control function name returns as text.
func Records[T any](d *Driver, name string) []T {
	d.t.Helper()
	var records []T
	for decoder := json.NewDecoder(strings.NewReader(d.Text(name))); decoder.More(); {
		var record T
		require.NoError(d.t, decoder.Decode(&record))
		records = append(records, record)
	}
	return records
}

// Calls returns the calls since [Driver.Forget] in the order in which they
// returned: all of them, or those with one of the given names or symbols.
func (d *Driver) Calls(names ...string) []Call {
	d.t.Helper()
	return slices.DeleteFunc(Records[Call](d, "calls"), func(c Call) bool {
		return len(names) > 0 && !slices.Contains(names, c.Symbol) && !slices.Contains(names, c.Name())
	})
}

// Count returns how many calls with a name or symbol have begun since
// [Driver.Forget]. The empty name counts every call.
func (d *Driver) Count(name string) int { return int(d.Control("count", uintptr(cString(name)))) }

// Launches returns the launches since [Driver.Forget].
func (d *Driver) Launches() []Launch {
	d.t.Helper()
	return Records[Launch](d, "launches")
}

// Forget empties the logs of calls and launches, and zeroes the counts.
func (d *Driver) Forget() { d.set("forget") }

// Live returns the live handles, oldest first: all of them, or those of the
// given kinds. Primary contexts, default streams and default pools are left out.
func (d *Driver) Live(kinds ...string) []Handle {
	d.t.Helper()
	return slices.DeleteFunc(Records[Handle](d, "live"), func(h Handle) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, h.Kind)
	})
}

// Leaks returns the handles made since before, a result of [Driver.Live], that
// are still live, unless as many others from the same function have gone. A few
// events and the chunks that are Reusable do not count. It gives frees in the background a few seconds.
func (d *Driver) Leaks(before []Handle) []Handle {
	d.t.Helper()
	var leaks []Handle
	eventually(3*time.Second, func() bool {
		allowed := map[Handle]int{{MadeBy: "cuEventCreate", Reusable: true}: 64, {MadeBy: "cuMemHostAlloc", Reusable: true}: math.MaxInt32}
		for _, h := range before {
			allowed[Handle{MadeBy: h.MadeBy, Reusable: h.Reusable}]++
		}
		leaks = slices.DeleteFunc(d.Live(), func(h Handle) bool {
			kind := Handle{MadeBy: h.MadeBy, Reusable: h.Reusable}
			allowed[kind]--
			return allowed[kind] >= 0
		})
		return len(leaks) == 0
	})
	return leaks
}
