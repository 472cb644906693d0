package system

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Bytes is an amount of memory.
type Bytes uint64

// String returns b in the largest binary unit that it fills, such as "79.6 GiB".
func (b Bytes) String() string {
	if b < 1024 {
		return strconv.FormatUint(uint64(b), 10) + " B"
	}
	value, unit := float64(b)/1024, 0
	for ; value >= 1023.95; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}

// Percent is a share, where 100 is the whole.
type Percent int

// String returns text such as "42%".
func (p Percent) String() string { return strconv.Itoa(int(p)) + "%" }

// Celsius is a temperature, or the distance between two.
type Celsius int

// String returns text such as "42 °C".
func (c Celsius) String() string { return strconv.Itoa(int(c)) + " °C" }

// Megahertz is a clock rate, or an offset to one.
type Megahertz int

// String returns text such as "1980 MHz".
func (m Megahertz) String() string { return strconv.Itoa(int(m)) + " MHz" }

// Milliwatts is electrical power.
type Milliwatts int

// Watts returns m in watts.
func (m Milliwatts) Watts() float64 { return float64(m) / 1000 }

// String returns text such as "71.5 W".
func (m Milliwatts) String() string { return fmt.Sprintf("%.1f W", m.Watts()) }

// Millijoules is energy.
type Millijoules uint64

// Joules returns m in joules.
func (m Millijoules) Joules() float64 { return float64(m) / 1000 }

// String returns text such as "1234.5 J".
func (m Millijoules) String() string { return fmt.Sprintf("%.1f J", m.Joules()) }

// KilobytesPerSecond is a rate of transfer.
type KilobytesPerSecond int

// String returns text such as "350 KB/s".
func (k KilobytesPerSecond) String() string { return strconv.Itoa(int(k)) + " KB/s" }

// Range is the values from Min to Max, both included.
type Range[T any] struct{ Min, Max T }

// Mode is a setting that changes only when the GPU is reset or the machine reboots.
type Mode struct {
	Enabled bool // now
	Pending bool // after the next reset
}

// Optional is a value that a card may lack. The zero Optional is absent.
type Optional[T any] struct {
	Value T
	OK    bool // whether Value is present
}

func optional[T any](value T, ok bool) Optional[T] {
	if !ok {
		return Optional[T]{}
	}
	return Optional[T]{value, true}
}

// String returns the value's text, or "-" if it is absent.
func (o Optional[T]) String() string {
	if !o.OK {
		return "-"
	}
	return fmt.Sprint(o.Value)
}

// MarshalJSON encodes the value, or null if it is absent.
func (o Optional[T]) MarshalJSON() ([]byte, error) {
	if !o.OK {
		return []byte("null"), nil
	}
	return json.Marshal(o.Value)
}

// UnmarshalJSON reverses [Optional.MarshalJSON]. It leaves o unchanged on failure.
func (o *Optional[T]) UnmarshalJSON(data []byte) error {
	if o == nil {
		return &json.InvalidUnmarshalError{}
	}
	var value *T
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	*o = Optional[T]{}
	if value != nil {
		*o = Optional[T]{*value, true}
	}
	return nil
}

// enumName names an enumerated value.
func enumName[T integer](v T, names map[T]string) string {
	if name, ok := names[v]; ok {
		return name
	}
	return "unknown (" + strconv.FormatInt(int64(v), 10) + ")"
}

// flagNames names the bits of a set, lowest first.
func flagNames[T ~uint32 | ~uint64](set T, names map[T]string) string {
	if set == 0 {
		return "none"
	}
	var parts []string
	for ; set != 0; set &= set - 1 {
		bit := set & -set
		name, ok := names[bit]
		if !ok {
			name = fmt.Sprintf("unknown (%#x)", uint64(bit))
		}
		parts = append(parts, name)
	}
	return strings.Join(parts, ", ")
}
