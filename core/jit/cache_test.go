package jit_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/loader"
)

// A spyCache counts what it is given, and lets a test interfere with each Get.
type spyCache struct {
	jit.Cache
	puts  atomic.Int32
	onGet func(entry []byte, ok bool) ([]byte, bool, error)
}

func newSpy(t testing.TB) *spyCache { return &spyCache{Cache: newMemoryCache(t, 0)} }

func (c *spyCache) Get(ctx context.Context, key jit.Key) ([]byte, bool, error) {
	entry, ok, err := c.Cache.Get(ctx, key)
	if c.onGet != nil {
		return c.onGet(entry, ok)
	}
	return entry, ok, err
}

func (c *spyCache) Put(ctx context.Context, key jit.Key, entry []byte) error {
	c.puts.Add(1)
	return c.Cache.Put(ctx, key, entry)
}

func TestAHitRepeatsTheCompile(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		for kind, cache := range bothCaches(t, jit.DefaultCacheSize) {
			for source, o := range map[string]jit.Options{
				templates + "\n__global__ void k() { int unused; }": {NameExpressions: []string{"scale<2>"}},
				squaresPTX: {Language: jit.LanguagePTX},
				mapIR:      {Language: jit.LanguageNVVM, LibDevice: true, Modules: []jit.Module{{IR: countBitsIR}}},
			} {
				o.Cache = cache
				want, missed := compileReport(t, source, o)
				got, hit := compileReport(t, source, o)
				assert.False(t, missed.Cached, kind)
				missed.Cached = true
				assert.Equal(t, missed, hit, kind)
				assert.Equal(t, want, got, kind)
			}

			var cached []bool
			o := jit.LinkOptions{Cache: cache, Report: func(r jit.Report) { cached = append(cached, r.Cached) }}
			a, b := relocatable(t, caller, core.PTX, "sm_90"), relocatable(t, callee, core.PTX, "sm_90")
			other := relocatable(t, `__device__ int triple(int x) { return x + x + x + 1; }`, core.PTX, "sm_90")
			for _, second := range []*core.ObjectCode{b, b, other, b.WithSymbols(map[string]string{"x": "y"})} {
				_, err := link(t, o, a, second)
				require.NoError(t, err)
			}
			assert.Equal(t, []bool{false, true, false, false}, cached, kind)
		}
	})
}

func TestKeysCoverWhatMatters(t *testing.T) {
	onToolkits(t, oneToolkit, func(t *testing.T) {
		t.Chdir(writeFiles(t, map[string]string{"second/a.h": `#include "b.h"`, "second/b.h": "", "first/unused.h": ""}))
		seen := map[jit.Key]string{}
		key := func(source string, o jit.Options) jit.Key {
			key, err := jit.CacheKey(source, forSM90(o))
			require.NoError(t, err)
			return key
		}
		fresh := func(what, source string, o jit.Options) {
			k := key(source, o)
			assert.Empty(t, seen[k], "has the same key as %s", what)
			seen[k] = what
		}
		fresh("source", callee, jit.Options{})
		for i, o := range []jit.Options{
			{}, {Name: "b.cu"}, {Arch: "sm_80"}, {Target: core.PTX}, {FastMath: true}, {CacheSalt: "1"}, {NoToolkitHeaders: true}, {NoParamTypes: true}, {LineInfo: true},
			{Defines: []string{"A", "B"}}, {Defines: []string{"B", "A"}}, {Defines: []string{"AB"}},
			{NameExpressions: []string{"a", "b"}}, {NameExpressions: []string{"ab"}},
			{Headers: mapFS(map[string]string{"a": "bc"})}, {Headers: mapFS(map[string]string{"ab": "c"})}, {Headers: mapFS(map[string]string{"a": "bd"})},
			{Language: jit.LanguagePTX}, {Language: jit.LanguagePTX, Target: core.PTX}, {Language: jit.LanguagePTX, Name: "b"},
			{Language: jit.LanguageNVVM}, {Language: jit.LanguageNVVM, Target: core.PTX}, {Language: jit.LanguageNVVM, MaxRegisters: 32}, {Language: jit.LanguageNVVM, LibDevice: true},
			{Language: jit.LanguageNVVM, Modules: []jit.Module{{IR: "a"}}}, {Language: jit.LanguageNVVM, Modules: []jit.Module{{IR: "b"}}},
		} {
			fresh(fmt.Sprint("options ", i), fill, o)
		}
		assert.Equal(t, key(fill, jit.Options{NameExpressions: []string{"a", "b"}}), key("\uFEFF"+fill, jit.Options{NameExpressions: []string{"b", "a", "b"}}))

		const source = `#include "a.h"`
		o := jit.Options{IncludeDirs: []string{"first", "second"}}
		fresh("headers on disk", source, o)
		for _, name := range []string{"second/b.h", "first/a.h", "a.h"} {
			require.NoError(t, os.WriteFile(name, []byte("// new"), 0o644))
			fresh("after writing "+name, source, o)
		}
		before := key(source, o)
		require.NoError(t, os.WriteFile("first/unused.h", []byte("// new"), 0o644))
		assert.Equal(t, before, key(source, o))
		t.Chdir(t.TempDir())
		fresh("line information from another directory", fill, jit.Options{LineInfo: true})
	})
}

func TestToolkitsDoNotShareEntries(t *testing.T) {
	const variable = "PURECUDA_TEST_CACHE"
	dir := t.TempDir()
	for i, set := range []string{"12.9", "13.2", "nvrtc-13.3", "13.2"} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			onToolkits(t, []string{set}, func(t *testing.T) {
				_, report := compileReport(t, fill, jit.Options{NoToolkitHeaders: true, Cache: newDiskCache(t, os.Getenv(variable), jit.DefaultCacheSize)})
				assert.Equal(t, i == 3, report.Cached)
			}, variable+"="+dir)
		})
	}
}

func TestWhatCannotBeCached(t *testing.T) {
	onToolkits(t, oneToolkit, func(t *testing.T) {
		for _, o := range []jit.Options{{TimeFile: "-"}, {TimeTraceFile: "t"}, {PCH: jit.PCHOptions{Create: "a"}}, {ExtraFlags: []string{"-time=t"}}, {Language: jit.LanguagePTX, TimeFile: "-"}} {
			o.Cache, o.CacheSalt = newSpy(t), "1"
			assert.ErrorContains(t, compileError(t, fill, o), "a cache cannot repeat")
		}
		for _, o := range []jit.Options{
			{PCH: jit.PCHOptions{Auto: true}}, {PCH: jit.PCHOptions{Use: "a"}},
		} {
			_, err := jit.CacheKey(fill, forSM90(o))
			assert.ErrorContains(t, err, "set CacheSalt")
			o.CacheSalt = "1"
			_, err = jit.CacheKey(fill, forSM90(o))
			assert.NoError(t, err)
		}
	})
}

func TestABadCacheOnlyCostsTime(t *testing.T) {
	onToolkits(t, oneToolkit, func(t *testing.T) {
		cache := newSpy(t)
		o := jit.Options{Cache: cache}
		compile(t, callee, o)
		calleeKey, err := jit.CacheKey(callee, forSM90(o))
		require.NoError(t, err)
		foreign, ok, err := cache.Get(t.Context(), calleeKey)
		require.True(t, ok, "%v", err)
		want := compile(t, fill, o)
		for i, damage := range []func([]byte) []byte{
			func([]byte) []byte { return nil },
			func([]byte) []byte { return foreign },
			func(entry []byte) []byte { return entry[:len(entry)-1] },
			func(entry []byte) []byte { return bytes.Replace(entry, []byte("fill"), []byte("fall"), 1) },
		} {
			cache.onGet = func(entry []byte, ok bool) ([]byte, bool, error) { return damage(entry), ok, nil }
			got, report := compileReport(t, fill, o)
			assert.False(t, report.Cached)
			assert.Equal(t, want, got)
			assert.EqualValues(t, 3+i, cache.puts.Load(), "the entry is replaced")
		}

		cache.onGet = func([]byte, bool) ([]byte, bool, error) { return nil, false, errors.New("offline") }
		cache.Cache = newMemoryCache(t, 10)
		_, report := compileReport(t, fill, o)
		assert.Regexp(t, `could not be read: offline warning: the result could not be cached: .* over the cache's cap of 10`, fmt.Sprint(report.Diagnostics))
	})
}

func TestIdenticalCompilesRunOnce(t *testing.T) {
	onToolkits(t, oneToolkit, func(t *testing.T) {
		caches := []*spyCache{newSpy(t), newSpy(t)}
		const callers = 32
		// The first to ask is held until all the others wait for it.
		for _, cache := range caches {
			cache.onGet = func(entry []byte, ok bool) ([]byte, bool, error) {
				holdUntilWaiting(t, callers-1)
				return entry, ok, nil
			}
		}
		for _, source := range []string{fill, "nonsense"} {
			var compiled atomic.Int32
			var wg sync.WaitGroup
			held.Store(false)
			for i := range callers {
				wg.Go(func() {
					_, err := jit.Compile(t.Context(), source, forSM90(jit.Options{Cache: caches[i%2], Report: func(r jit.Report) {
						if !r.Cached {
							compiled.Add(1)
						}
					}}))
					assert.Equal(t, source != fill, errors.As(err, new(*jit.Error)), "%v", err)
				})
			}
			wg.Wait()
			assert.EqualValues(t, 1, compiled.Load(), source)
		}
		for _, cache := range caches {
			usage, err := cache.Cache.(*jit.MemoryCache).Usage()
			require.NoError(t, err)
			assert.Equal(t, 1, usage.Entries, "each cache has the result, and neither the failure")
		}
	})
}

var held atomic.Bool

// holdUntilWaiting blocks its first caller until n others wait for its compile.
func holdUntilWaiting(t *testing.T, n int) {
	if held.CompareAndSwap(false, true) {
		assert.Eventually(t, func() bool {
			stacks := make([]byte, 1<<20)
			return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("jit.(*flight).wait(")) == n
		}, 30*time.Second, time.Millisecond)
	}
}

func TestOneCallersCancellationIsItsOwn(t *testing.T) {
	onToolkits(t, oneToolkit, func(t *testing.T) {
		first, cancel := context.WithCancel(t.Context())
		second := make(chan error, 1)
		cache := newSpy(t)
		cache.onGet = func([]byte, bool) ([]byte, bool, error) {
			go func() {
				_, err := jit.Compile(t.Context(), fill, forSM90(jit.Options{Cache: cache.Cache}))
				second <- err
			}()
			holdUntilWaiting(t, 1)
			cancel()
			return nil, false, nil
		}
		_, err := jit.Compile(first, fill, forSM90(jit.Options{Cache: cache}))
		assert.ErrorIs(t, err, context.Canceled)
		assert.NoError(t, <-second)
	})
}

func BenchmarkCacheHit(b *testing.B) {
	atLeast(b, loader.NVRTC, 12, 0)
	for kind, cache := range bothCaches(b, jit.DefaultCacheSize) {
		for name, headers := range map[string]string{"plain": "", "headers": including("stdint.h cuda.h cuda_fp16.h cooperative_groups.h")} {
			b.Run(kind+"/"+name, func(b *testing.B) {
				o := forSM90(jit.Options{Cache: cache, NameExpressions: []string{"scale<2>"}})
				compile(b, headers+templates, *o)
				for b.Loop() {
					if _, err := jit.Compile(b.Context(), headers+templates, o); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
