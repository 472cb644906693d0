package testenv

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAwaitBlockedOutlastsASlowStart(t *testing.T) {
	var arrived atomic.Bool
	go func() {
		for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
			continue
		}
		arrived.Store(true)
		<-t.Context().Done()
	}()
	AwaitBlocked(t)
	assert.True(t, arrived.Load())
}
