package tensor

import (
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
)

// allocateHost avoids Go's heap, where asking for too much ends the process.
func allocateHost(size int) (*core.Buffer[byte], error) {
	address, release, err := mapPages(max(size, 1))
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes of host memory: %w", size, err)
	}
	return core.Borrow[byte](cuda.DevicePtr(address), size,
		&core.BorrowOptions{Owner: life.Untracked(release), Placement: core.Placement{Kind: core.HostMemory}})
}
