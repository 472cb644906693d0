package memory

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
)

// PoolID identifies a shareable pool in every process that has it.
type PoolID [16]byte

// String returns the ID in hexadecimal.
func (id PoolID) String() string { return hex.EncodeToString(id[:]) }

// sharedPool is what a shareable or imported pool has besides.
type sharedPool struct {
	id       PoolID
	file     *os.File
	imported bool
	users    int // Pools; guarded by pools

	// The driver gives every import of an allocation the same address and frees
	// it on the first request, so imports are counted, and are opened and freed
	// under this lock.
	mu          sync.Mutex
	allocations map[cuda.DevicePtr]*allocation
	byToken     map[token]*allocation
}

func newSharedPool(id PoolID, file *os.File, imported bool) *sharedPool {
	return &sharedPool{id: id, file: file, imported: imported, allocations: map[cuda.DevicePtr]*allocation{}, byToken: map[token]*allocation{}}
}

// closeFile closes the file of s, which may be nil.
func (s *sharedPool) closeFile() error {
	if s == nil {
		return nil
	}
	return s.file.Close()
}

// pools has the process's shared pools, which are imported and destroyed under its lock.
var pools = struct {
	sync.Mutex
	byID map[PoolID]*driverPool
}{byID: map[PoolID]*driverPool{}}

// openShared returns one more Pool for a shareable or imported pool. The caller holds
// the lock of the process's table of them.
func (d *driverPool) openShared() *Pool {
	s := d.shared
	s.users++
	pools.byID[s.id] = d
	return d.open(func() error {
		pools.Lock()
		defer pools.Unlock()
		if s.users--; s.users > 0 {
			return nil
		}
		delete(pools.byID, s.id)
		return errors.Join(d.destroy(), s.closeFile())
	})
}

func (d *driverPool) imported() bool { return d.shared != nil && d.shared.imported }

func (d *driverPool) checkShareable() error {
	dev, onDevice := d.at.Device()
	if errNoSharing != nil || !onDevice {
		return errNoSharing
	}
	properties, err := dev.Properties()
	if err == nil && properties.MemPoolSupportedHandleTypes&cuda.MemHandleTypePOSIXFileDescriptor == 0 {
		return unsupported.Errorf("%v cannot share pools between processes", dev)
	}
	return err
}

// share gives a new pool its ID and its file.
func (d *driverPool) share() error {
	var fd int32
	if err := cuda.MemPoolExportToShareableHandle(unsafe.Pointer(&fd), d.handle, cuda.MemHandleTypePOSIXFileDescriptor, 0); err != nil {
		return sharingRefused(err)
	}
	var id PoolID
	_, _ = rand.Read(id[:]) // it never fails
	d.shared = newSharedPool(id, ownFile(int(fd)), false)
	return nil
}

// ID returns the identity of a pool that is shareable or imported.
func (p *Pool) ID() (id PoolID, ok bool) {
	if s := p.driverOrEmpty().shared; s != nil {
		return s.id, true
	}
	return id, false
}

// Imported reports whether another process made the pool.
func (p *Pool) Imported() bool { return p.driverOrEmpty().imported() }

// ExportPool describes a pool that is shareable or imported to other processes. The
// caller closes the result.
func ExportPool(p *Pool) (descriptor *Descriptor, err error) {
	if err := p.state().Acquire("pool"); err != nil {
		return nil, err
	}
	defer p.handle.Ref.Release()
	d := p.driver
	if d.shared == nil {
		return nil, fmt.Errorf("the %v was made without PoolOptions.Shareable", d)
	}
	return newDescriptorWithCopies(d.record(PoolDescriptor), d.shared.file)
}

func (d *driverPool) record(kind DescriptorKind) record {
	return record{body: body{Kind: kind, Pool: d.shared.id, Device: d.at.dev.UUID(), Node: uint32(d.at.node)}}
}

// ImportPool returns the pool that a descriptor of it, or of one of its buffers,
// describes. The caller closes it. Its device is found by UUID.
//
// [ImportBuffer] imports pools by itself. Holding the pool saves doing that for
// each buffer, lets descriptors come without files, and allows [Pool.AddPeers].
//
// If this process has the pool already, the result stands for the same one and is
// closed by itself. Only in the process that made it can a pool allocate.
func ImportPool(d *Descriptor) (p *Pool, err error) {
	err = d.use(func(c *descriptorData) (err error) {
		p, err = importPool(c)
		return err
	}, PoolDescriptor, BufferDescriptor)
	return p, wrapError("import a pool", err)
}

func importPool(c *descriptorData) (*Pool, error) {
	pools.Lock()
	defer pools.Unlock()
	if d, found := pools.byID[c.Pool]; found {
		if known := d.record(c.Kind); known.Device != c.Device || known.Node != c.Node {
			return nil, badDescriptor("it puts pool %v elsewhere than on %v", c.Pool, d.at)
		}
		return d.openShared(), nil
	}
	if len(c.attached) == 0 {
		return nil, fmt.Errorf("pool %v is not open here, and the descriptor has no files; use Send and Receive, or NewDescriptor, or import the pool first", c.Pool)
	}
	d, err := planImport(c)
	if err != nil {
		return nil, err
	}
	file, err := duplicate(c.attached[0])
	if err != nil {
		return nil, err
	}
	d.shared = newSharedPool(c.Pool, file, true)
	if err := relaxed.Do(func() error {
		if err := withDescriptor(file, func(fd uintptr) error {
			return cuda.MemPoolImportFromShareableHandle(&d.handle, fd, cuda.MemHandleTypePOSIXFileDescriptor, 0)
		}); err != nil {
			return err
		}
		if err := d.checkKind(); err != nil {
			return err
		}
		return d.grant(d.reachable)
	}); err != nil {
		if d.handle != 0 {
			err = errors.Join(err, d.destroy())
		}
		return nil, errors.Join(err, file.Close())
	}
	return d.openShared(), nil
}

func planImport(c *descriptorData) (*driverPool, error) {
	if c.Device == (core.UUID{}) {
		return planPinnedPool(OnNUMANode(int(c.Node)), true)
	}
	dev, err := core.DeviceByUUID(c.Device)
	if err != nil {
		return nil, err
	}
	return planDevicePool(dev)
}

// checkKind refuses the file of a host pool with the bytes of a device pool, and
// the reverse, if the driver can tell them apart.
func (d *driverPool) checkKind() error {
	version, err := core.CUDAVersion()
	if err != nil || !version.AtLeast(13, 0) {
		return err
	}
	switch onHost, err := d.reachedFrom(OnHost()); {
	case errors.Is(err, cuda.ErrInvalidValue), errors.Is(err, cuda.ErrNotSupported):
	case err != nil:
		return err
	case onHost != d.at.IsHost():
		return badDescriptor("it describes a %v, but for its file the driver gives host access as %t", d, onHost)
	}
	return nil
}
