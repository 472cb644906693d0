package jit

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"
	"unsafe"
)

// A Key names an entry of a [Cache]. It is a SHA-256 digest.
type Key [sha256.Size]byte

// String returns the key in hexadecimal.
func (k Key) String() string { return hex.EncodeToString(k[:]) }

// CacheKey returns the key under which [Compile] caches source. It opens the
// compiler to learn its release, and compiles nothing.
//
// The key covers the source, Name, Target, the flags, the name expressions in any
// order, Headers, Modules, the content of the files that [Includes] lists,
// CacheSalt, and the releases of the libraries and toolkit headers that take
// part. The driver's version counts only if its linker is used.
//
// Only the compiler can tell all the headers that a source reads. An entry lists
// them, and is a hit only while they are unchanged and no other would be found first.
//
// It is an error, here and for a Compile with a Cache, if the compile writes
// something that a hit would not: TimeFile, TimeTraceFile or PCH.Create. Unless
// CacheSalt is set, it is also an error if it reads a precompiled header.
func CacheKey(source string, opts *Options) (Key, error) {
	j, err := newCompileJob(nil, source, opts)
	if err != nil {
		return Key{}, err
	}
	key, err := j.key()
	if err != nil {
		return Key{}, j.wrap(err)
	}
	return key, nil
}

// keyRecipe changes when the same key would come to stand for another compile.
const keyRecipe = "purecuda entry\x00\x01"

func (j *job) key() (Key, error) {
	if j.sideEffect != "" {
		return Key{}, fmt.Errorf("a cache cannot repeat what %s writes; leave out one or the other", j.sideEffect)
	}
	if j.hiddenInput != "" && j.salt == "" {
		return Key{}, fmt.Errorf("a cache key cannot cover %s; set CacheSalt to something that changes with it, or use no cache", j.hiddenInput)
	}
	k := newKeyWriter()
	k.add(keyRecipe, string(j.backend), j.salt)
	k.add(j.flags...)
	j.describe(k)
	return k.sum(), nil
}

// cacheObstacles names an option that reads an input which a cache key cannot cover,
// and one that writes an output which a cache hit could not repeat. Either may be
// empty. It goes by the flags, so that raw ones count.
func cacheObstacles(s *settings) (unseen, effect string) {
	for _, item := range s.list {
		switch flagName(item.flag) {
		case "time", "fdevice-time-trace", "create-pch":
			effect = fmt.Sprintf("%s (%s)", item.field, item.flag)
		case "pch", "use-pch":
			unseen = fmt.Sprintf("what %s (%s) reads", item.field, item.flag)
		}
	}
	return unseen, effect
}

func flagName(flag string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(flag, "-"), "=")
	return name
}

// withSafeCaching returns flags for t, with the driver's cache turned off if they
// change floating-point results. NVRTC 13.0 leaves such flags out of its key for a
// cubin, and so returns code that was compiled with others.
func withSafeCaching(t *tool, flags []string) []string {
	has := func(names ...string) bool {
		return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(names, flagName(flag)) })
	}
	if t.before(12, 9) || has("no-cache") || !has("ftz", "prec-sqrt", "prec-div", "fmad", "fma", "use_fast_math") {
		return flags
	}
	return append(slices.Clip(flags), "-no-cache")
}

// A keyWriter hashes lists of strings so that no two sequences of them look alike.
type keyWriter struct{ hash hash.Hash }

func newKeyWriter() *keyWriter { return &keyWriter{sha256.New()} }

func (k *keyWriter) add(fields ...string) {
	lengths := binary.AppendUvarint(nil, uint64(len(fields)))
	for _, field := range fields {
		lengths = binary.AppendUvarint(lengths, uint64(len(field)))
	}
	k.hash.Write(lengths)
	for _, field := range fields {
		k.hash.Write(unsafe.Slice(unsafe.StringData(field), len(field)))
	}
}

func (k *keyWriter) addMap(m map[string]string) {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, name, m[name])
	}
	k.add(pairs...)
}

func (k *keyWriter) sum() Key { return Key(k.hash.Sum(nil)) }
