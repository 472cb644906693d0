package system

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/purecuda/purecuda/nvml"
)

// FieldID names a counter or reading. Its values are package nvml's constants that
// start with FI, such as [nvml.FIDevMemoryTemp].
type FieldID uint32

// Field selects one value for [Device.FieldValues].
type Field struct {
	ID    FieldID
	Scope uint32 // which one, for fields that have several, such as a link's number
}

// FieldValue is the result for one [Field]. Each field has its own type of number,
// so read it with whichever of the methods suits you.
type FieldValue struct {
	Field   Field
	Err     error         // why there is no value; matches the same errors as a call does
	Time    time.Time     // when it was read
	Latency time.Duration // how long that took

	// number is exact for each of NVML's types, and nil for NaN or no value.
	number *big.Float
}

// Float64 returns the nearest float64 to the value, or v.Err.
func (v FieldValue) Float64() (float64, error) {
	if v.Err != nil {
		return 0, v.Err
	}
	if v.number == nil {
		return math.NaN(), nil
	}
	f, _ := v.number.Float64()
	return f, nil
}

// Int64 returns the value, or v.Err. It fails if no int64 equals the value.
func (v FieldValue) Int64() (int64, error) { return exactly(v, (*big.Float).Int64) }

// Uint64 returns the value, or v.Err. It fails if no uint64 equals the value.
func (v FieldValue) Uint64() (uint64, error) { return exactly(v, (*big.Float).Uint64) }

func exactly[T int64 | uint64](v FieldValue, convert func(*big.Float) (T, big.Accuracy)) (T, error) {
	f, err := v.Float64()
	if err != nil {
		return 0, err
	}
	if v.number != nil && v.number.IsInt() {
		if n, accuracy := convert(v.number); accuracy == big.Exact {
			return n, nil
		}
	}
	return 0, fmt.Errorf("field %d is %g, which does not fit in %T", v.Field.ID, f, T(0))
}

// FieldValues reads many fields in one call, and returns a result for each, in
// order. One that fails has its own Err and does not fail the call. For one that the
// driver leaves unfilled, Err matches [errors.ErrUnsupported].
func (d *Device) FieldValues(fields ...Field) ([]FieldValue, error) {
	raw, err := d.callWithFields(fields, nvml.DeviceGetFieldValues)
	if err != nil {
		return nil, err
	}
	values := make([]FieldValue, len(raw))
	for i := range raw {
		r, v := &raw[i], &values[i]
		v.Field = fields[i]
		if unfilled(r) {
			r.NVMLReturn = nvml.ErrNotSupported
		}
		if v.Err = fieldError(v.Field, r.NVMLReturn); v.Err == nil {
			v.Time, v.Latency = time.UnixMicro(r.Timestamp), time.Duration(r.LatencyUsec)*time.Microsecond
			v.number, v.Err = decode(r)
		}
	}
	return values, nil
}

// ClearFieldValues resets counters to zero, for every user of the GPU. The error
// names each field that the driver refused; the others are cleared.
func (d *Device) ClearFieldValues(fields ...Field) error {
	raw, err := d.callWithFields(fields, nvml.DeviceClearFieldValues)
	failures := []error{err}
	for i := range raw {
		failures = append(failures, fieldError(fields[i], raw[i].NVMLReturn))
	}
	return errors.Join(failures...)
}

func (d *Device) callWithFields(fields []Field, call func(nvml.Device, int32, *nvml.FieldValue) error) ([]nvml.FieldValue, error) {
	if err := d.check(); err != nil || len(fields) == 0 {
		return nil, err
	}
	if len(fields) > maxList {
		return nil, fmt.Errorf("%d fields are more than the limit of %d: %w", len(fields), maxList, nvml.ErrInvalidArgument)
	}
	raw := make([]nvml.FieldValue, len(fields))
	for i, field := range fields {
		raw[i].FieldID, raw[i].ScopeID = uint32(field.ID), field.Scope
	}
	if err := call(d.handle, int32(len(raw)), &raw[0]); err != nil {
		return nil, err
	}
	return raw, nil
}

// unfilled reports whether a result is still all zeros, which would otherwise read
// as a successful 0.0. The call succeeds if the driver fills in any one field.
func unfilled(r *nvml.FieldValue) bool {
	return r.NVMLReturn == nvml.Success && r.Timestamp == 0 && r.ValueType == nvml.ValueTypeDouble && *r.Value.UllVal() == 0
}

func fieldError(field Field, status nvml.Return) error {
	if status == nvml.Success {
		return nil
	}
	return fmt.Errorf("field %d, scope %d: %w", field.ID, field.Scope, status)
}

func decode(r *nvml.FieldValue) (*big.Float, error) {
	n := new(big.Float)
	switch r.ValueType {
	case nvml.ValueTypeDouble:
		if math.IsNaN(*r.Value.DVal()) {
			return nil, nil
		}
		return n.SetFloat64(*r.Value.DVal()), nil
	case nvml.ValueTypeUnsignedShort:
		return n.SetUint64(uint64(*r.Value.UsVal())), nil
	case nvml.ValueTypeUnsignedInt:
		return n.SetUint64(uint64(*r.Value.UiVal())), nil
	case nvml.ValueTypeUnsignedLong:
		return n.SetUint64(uint64(*r.Value.UlVal())), nil
	case nvml.ValueTypeUnsignedLongLong:
		return n.SetUint64(*r.Value.UllVal()), nil
	case nvml.ValueTypeSignedInt:
		return n.SetInt64(int64(*r.Value.SiVal())), nil
	case nvml.ValueTypeSignedLongLong:
		return n.SetInt64(*r.Value.SllVal()), nil
	}
	return nil, fmt.Errorf("field %d has value type %d, which is newer than this package: %w", r.FieldID, r.ValueType, errors.ErrUnsupported)
}
