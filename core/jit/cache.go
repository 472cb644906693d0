package jit

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/internal/stopped"
)

// A Cache stores the results of compiles and links. [MemoryCache] and [DiskCache]
// implement it, and so can any key-value store that is safe for concurrent use.
//
// Entries are opaque, versioned and checksummed. One that is damaged, or from a
// release with another format, counts as a miss and is replaced. An error from
// either method does not fail the compile: it becomes a warning in the [Report].
// An entry is code that will run, so a cache must be as trusted as the program.
type Cache interface {
	// Get returns the entry for key, which the caller may keep, and whether there is one.
	Get(ctx context.Context, key Key) (entry []byte, ok bool, err error)
	// Put stores an entry in place of any other for key. It must not keep the
	// slice, and is free to drop the entry at any time.
	Put(ctx context.Context, key Key, entry []byte) error
}

// A flight is a job that others with the same key are waiting for.
type flight struct {
	done chan struct{}
	out  outcome // if it has neither code nor a rejection, the others try for themselves
}

func (f *flight) wait(ctx context.Context) outcome {
	select {
	case <-f.done:
		return f.out
	case <-ctx.Done():
		return outcome{}
	}
}

var flights sync.Map // Key to *flight

func (j *job) throughCache(ctx context.Context) outcome {
	key, err := j.key()
	if err != nil {
		return outcome{err: err}
	}
	for {
		mine := &flight{done: make(chan struct{})}
		other, waiting := flights.LoadOrStore(key, mine)
		if !waiting {
			return j.lead(ctx, key, mine)
		}
		out := other.(*flight).wait(ctx)
		if ctx.Err() != nil {
			return outcome{err: stopped.By(ctx)}
		}
		if out.code != nil || out.rejected {
			// The other call may have had another cache.
			if _, ok := j.lookUp(ctx, key); !ok {
				j.store(ctx, key, out)
			}
			out.cached = true
			return out
		}
	}
}

func (j *job) lead(ctx context.Context, key Key, f *flight) outcome {
	defer close(f.done)
	defer flights.Delete(key)
	var ok bool
	if f.out, ok = j.lookUp(ctx, key); !ok {
		f.out = j.offload(ctx)
		j.store(ctx, key, f.out)
	}
	return f.out
}

func (j *job) lookUp(ctx context.Context, key Key) (outcome, bool) {
	entry, ok, err := j.cache.Get(ctx, key)
	if err != nil {
		j.warn("the cache could not be read: %v", err)
	}
	if err != nil || !ok {
		return outcome{}, false
	}
	return decodeEntry(key, entry)
}

func (j *job) store(ctx context.Context, key Key, out outcome) {
	if out.code == nil {
		return
	}
	entry, err := encodeEntry(key, out)
	if err == nil {
		err = j.cache.Put(ctx, key, entry)
	}
	if err != nil {
		j.warn("the result could not be cached: %v", err)
	}
}

// entryMagic ends in the version of the entries' format, and of the keys' recipe.
const entryMagic = "purecuda entry\x00\x01"

// encodeEntry seals the log's length, the log and the marshalled code.
func encodeEntry(key Key, out outcome) ([]byte, error) {
	code, err := out.code.MarshalBinary()
	if err != nil {
		return nil, err
	}
	body := append(binary.AppendUvarint(nil, uint64(len(out.log))), out.log...)
	return seal(entryMagic, key, append(body, code...)), nil
}

func decodeEntry(key Key, entry []byte) (outcome, bool) {
	body, ok := unseal(entryMagic, key, entry)
	size, n := binary.Uvarint(body)
	if !ok || n <= 0 || size > uint64(len(body)-n) {
		return outcome{}, false
	}
	log, stored := body[n:n+int(size)], body[n+int(size):]
	code := new(core.ObjectCode)
	if code.UnmarshalBinary(stored) != nil {
		return outcome{}, false
	}
	return outcome{code: code, log: string(log), cached: true}, true
}

// seal returns the magic, the key, the body and a CRC-32 of the three.
func seal(magic string, key Key, body []byte) []byte {
	sealed := make([]byte, 0, len(magic)+len(key)+len(body)+crc32.Size)
	sealed = append(append(append(sealed, magic...), key[:]...), body...)
	return binary.LittleEndian.AppendUint32(sealed, crc32.ChecksumIEEE(sealed))
}

func unseal(magic string, key Key, sealed []byte) (body []byte, ok bool) {
	end := len(sealed) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(sealed[:end]) != binary.LittleEndian.Uint32(sealed[end:]) {
		return nil, false
	}
	return bytes.CutPrefix(sealed[:end], append([]byte(magic), key[:]...))
}
