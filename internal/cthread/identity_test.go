//go:build linux || windows

package cthread

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func elsewhere(fn func() bool) bool {
	result := make(chan bool)
	go func() { result <- fn() }()
	return <-result
}

func TestInCallbackIsTrueOnlyOnThatThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	assert.False(t, InCallback())
	assert.PanicsWithValue(t, "out", func() {
		RunCallback(func() {
			assert.True(t, InCallback())
			assert.False(t, elsewhere(InCallback))
			panic("out")
		})
	})
	assert.False(t, InCallback())
}

func TestOtherGoroutinesAreNeverMistakenForCallbacks(t *testing.T) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 2000 {
				runtime.LockOSThread()
				RunCallback(func() { assert.True(t, InCallback()) })
				runtime.UnlockOSThread()
				runtime.Gosched()
				assert.False(t, InCallback())
			}
		})
	}
	wg.Wait()
}

func TestMutexIsReentrantAndExclusive(t *testing.T) {
	var m Mutex
	var wg sync.WaitGroup
	total := 0
	for range 8 {
		wg.Go(func() {
			for range 100 {
				assert.False(t, m.Held())
				m.Lock()
				m.Lock()
				before, thread := total, id()
				m.Unlock()
				assert.False(t, elsewhere(m.Held))
				assert.True(t, m.Held())
				assert.Equal(t, thread, id())
				total = before + 1
				m.Unlock()
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 800, total)
}
