package collective

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/cudax/nccl"
)

// ID is where the ranks of one communicator meet. One process makes it, and passes
// it to the others by any means. It is good for one communicator, and lets whoever
// has it join.
type ID struct{ raw [nccl.UniqueIDBytes]byte }

var errZeroID = errors.New("the id is empty; get one from collective.NewID")

// NewID returns a new ID. This process listens at the address in it, and so must
// keep running until every rank has joined.
func NewID() (ID, error) {
	var id nccl.UniqueID
	err := checkLibrary()
	if err == nil {
		err = explain(nccl.GetUniqueID(&id))
	}
	if err != nil {
		return ID{}, failed("NewID", err)
	}
	return ID{id.Internal}, nil
}

// MarshalBinary returns the 128 bytes of the ncclUniqueId, as C and CuPy take them.
func (id ID) MarshalBinary() ([]byte, error) {
	if id == (ID{}) {
		return nil, errZeroID
	}
	return id.raw[:], nil
}

// UnmarshalBinary is the reverse of [ID.MarshalBinary]. On failure id is unchanged.
func (id *ID) UnmarshalBinary(data []byte) error {
	switch {
	case id == nil:
		return errors.New("the id to fill in is nil")
	case len(data) != nccl.UniqueIDBytes:
		return fmt.Errorf("a communicator's id has %d bytes, and this has %d", nccl.UniqueIDBytes, len(data))
	case [nccl.UniqueIDBytes]byte(data) == ID{}.raw:
		return errZeroID
	}
	copy(id.raw[:], data)
	return nil
}

// String returns the bytes in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id.raw[:]) }

// MarshalText returns what [ID.String] does.
func (id ID) MarshalText() ([]byte, error) {
	data, err := id.MarshalBinary()
	return hex.AppendEncode(nil, data), err
}

// UnmarshalText is the reverse of [ID.MarshalText]. It ignores white space and a
// UTF-8 byte order mark. On failure id is unchanged.
func (id *ID) UnmarshalText(text []byte) error {
	digits := bytes.Join(bytes.Fields(bytes.TrimPrefix(text, []byte("\ufeff"))), nil)
	if len(digits) != 2*nccl.UniqueIDBytes {
		return fmt.Errorf("a communicator's id is %d hexadecimal digits in ASCII, and this text has %d bytes", 2*nccl.UniqueIDBytes, len(digits))
	}
	data, err := hex.AppendDecode(nil, digits)
	if err != nil {
		return fmt.Errorf("a communicator's id is hexadecimal: %w", err)
	}
	return id.UnmarshalBinary(data)
}
