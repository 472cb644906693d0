package tensor

import (
	"errors"
	"fmt"
	"io"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/option"
)

var errNilTensor = errors.New("import from DLPack: the tensor is nil")

// FromDLPack returns a view of another library's tensor, with no copy. The caller
// closes it. streams may be nil.
//
// It takes over t even if it fails. The deleter is called exactly once: on
// failure, or when the view is closed and nothing else uses its memory. A
// malformed tensor is refused, and so is one that claims memory unknown to CUDA.
// The error for another major version, device type or element type matches
// [errors.ErrUnsupported].
func FromDLPack(t *DLManagedTensorVersioned, streams *Streams) (*View, error) {
	if t == nil {
		return nil, errNilTensor
	}
	return importWithDeleter(t.Delete, func(owner io.Closer) (*View, error) {
		if version := t.Version; version.Major != dlpackVersion.Major {
			return nil, fmt.Errorf("its version is %d.%d, not 1.x: %w", version.Major, version.Minor, errors.ErrUnsupported)
		}
		return t.Tensor.view(t.Flags&DLReadOnly != 0, owner, option.OrZero(streams))
	})
}

// FromLegacyDLPack is [FromDLPack] for a producer older than DLPack 1.0.
func FromLegacyDLPack(t *DLManagedTensor, streams *Streams) (*View, error) {
	if t == nil {
		return nil, errNilTensor
	}
	return importWithDeleter(t.Delete, func(owner io.Closer) (*View, error) { return t.Tensor.view(false, owner, option.OrZero(streams)) })
}

// FromDLTensor is [FromDLPack] for a tensor that is only lent. Its memory must
// outlive the view, though t need not.
func FromDLTensor(t *DLTensor, streams *Streams) (*View, error) {
	if t == nil {
		return nil, errNilTensor
	}
	return importWithDeleter(func() {}, func(io.Closer) (*View, error) { return t.view(false, nil, option.OrZero(streams)) })
}

// importWithDeleter calls wrap with an owner that runs deleter, and closes that if wrap fails.
func importWithDeleter(deleter func(), wrap func(owner io.Closer) (*View, error)) (*View, error) {
	owner := life.Untracked(func() error {
		deleter()
		return nil
	})
	v, err := wrap(owner)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("import from DLPack: %w", err), owner.Close())
	}
	return v, nil
}

func (t *DLTensor) view(readOnly bool, owner io.Closer, streams Streams) (*View, error) {
	layout, err := t.layout()
	if err != nil {
		return nil, err
	}
	layout.Strides, layout.ReadOnly = readInts(t.Strides, t.NDim), readOnly
	data := t.Data
	if data != 0 {
		if data += cuda.DevicePtr(t.ByteOffset); data < t.Data {
			return nil, fmt.Errorf("a byte offset of %d from %#x leaves the address space", t.ByteOffset, t.Data)
		}
	}
	f, err := describeForeign(data, layout)
	if err != nil {
		return nil, err
	}
	where, err := t.Device.placement()
	if err == nil && where.Kind != core.HostMemory && f.size > 0 {
		// Producers label managed and pinned memory in different ways.
		where, err = f.locate()
	}
	if err == nil {
		err = streams.order()
	}
	if err != nil {
		return nil, err
	}
	return f.wrap(core.BorrowOptions{Owner: owner, Stream: streams.Consumer, Placement: where})
}
