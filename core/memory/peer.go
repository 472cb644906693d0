package memory

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
)

// EnablePeerAccess lets kernels on dev reach the memory that is on peer and comes
// from [core.Device.UnpooledMemory], or from cudaMalloc in other code. It is one
// way, between the primary contexts, and has no effect on pools or virtual memory.
//
// Doing it again, or for a device and itself, does nothing. If the two cannot
// reach each other the error matches [errors.ErrUnsupported].
func EnablePeerAccess(dev, peer *core.Device) error {
	if err := checkPeer(dev, peer); err != nil {
		return err
	}
	return changePeerAccess(dev, peer, cuda.ErrPeerAccessAlreadyEnabled, func(c cuda.Context) error {
		return cuda.CtxEnablePeerAccess(c, 0)
	})
}

// DisablePeerAccess undoes [EnablePeerAccess], however often that was called, and
// otherwise does nothing. No kernel may still be using the access.
func DisablePeerAccess(dev, peer *core.Device) error {
	return changePeerAccess(dev, peer, cuda.ErrPeerAccessNotEnabled, cuda.CtxDisablePeerAccess)
}

func changePeerAccess(dev, peer *core.Device, already cuda.Result, change func(cuda.Context) error) error {
	other, err := peer.Context()
	if err != nil || dev == peer {
		return err
	}
	return inPrimary(dev, func() error {
		if err := change(other.Handle()); !errors.Is(err, already) {
			return err
		}
		return nil
	})
}

// checkPeer returns an error unless dev can be given access to the memory of owner.
func checkPeer(dev, owner *core.Device) error {
	can, err := dev.CanAccessPeer(owner)
	if err == nil && !can {
		return unsupported.Errorf("%v cannot reach the memory of %v; copy between them instead", dev, owner)
	}
	return err
}

// peerChanges makes reading a pool's peers and changing them one step.
var peerChanges sync.Mutex

// Peers returns the other devices whose kernels can reach a device pool's memory,
// as the driver has them now.
func (p *Pool) Peers() (peers []*core.Device, err error) {
	err = p.withPool(func(d *driverPool) (err error) {
		peers, err = d.peers()
		return err
	})
	return peers, err
}

// SetPeers makes these the [Pool.Peers], for present and future buffers. The
// pool's own device is ignored. If one of them cannot reach it, nothing changes
// and the error matches [errors.ErrUnsupported]. A device that loses access must
// be done with the memory.
func (p *Pool) SetPeers(peers ...*core.Device) error {
	return p.changePeers(peers, nil, true)
}

// AddPeers is [Pool.SetPeers] with these as well as the present ones.
func (p *Pool) AddPeers(peers ...*core.Device) error { return p.changePeers(peers, nil, false) }

// RemovePeers is [Pool.SetPeers] with the present ones except these.
func (p *Pool) RemovePeers(peers ...*core.Device) error { return p.changePeers(nil, peers, false) }

func (p *Pool) changePeers(add, remove []*core.Device, removeOthers bool) error {
	return p.withPool(func(d *driverPool) error {
		peerChanges.Lock()
		defer peerChanges.Unlock()
		present, err := d.peers()
		if err != nil {
			return err
		}
		var granted, revoked []*core.Device
		for _, dev := range add {
			if err := checkPeer(dev, d.at.dev); err != nil {
				return err
			}
			if dev != d.at.dev && !slices.Contains(present, dev) && !slices.Contains(granted, dev) {
				granted = append(granted, dev)
			}
		}
		for _, dev := range present {
			if slices.Contains(remove, dev) || removeOthers && !slices.Contains(add, dev) {
				revoked = append(revoked, dev)
			}
		}
		return d.setAccess(granted, revoked)
	})
}

func (d *driverPool) peers() (peers []*core.Device, err error) {
	if d.placement.Kind != core.DeviceMemory {
		return nil, fmt.Errorf("a %v pool has no peers, since every device can reach it", d.placement.Kind)
	}
	devices, err := core.Devices()
	if err != nil {
		return nil, err
	}
	for _, dev := range devices {
		if dev == d.at.dev {
			continue
		}
		reaches, err := d.reachedFrom(OnDevice(dev))
		if err != nil {
			return nil, err
		}
		if reaches {
			peers = append(peers, dev)
		}
	}
	return peers, nil
}

func (d *driverPool) reachedFrom(from Location) (bool, error) {
	var flags cuda.MemAccessFlags
	raw := from.raw()
	err := cuda.MemPoolGetAccess(&flags, d.handle, &raw)
	return flags != cuda.MemAccessFlagsProtNone, err
}

func (d *driverPool) grant(devices []*core.Device) error { return d.setAccess(devices, nil) }

// setAccess makes one driver call, or none if there is nothing to change.
func (d *driverPool) setAccess(granted, revoked []*core.Device) error {
	var changes []cuda.MemAccessDesc
	for _, dev := range granted {
		changes = append(changes, ReadWrite.to(OnDevice(dev)))
	}
	for _, dev := range revoked {
		changes = append(changes, NoAccess.to(OnDevice(dev)))
	}
	if len(changes) == 0 {
		return nil
	}
	err := cuda.MemPoolSetAccess(d.handle, &changes[0], uint64(len(changes)))
	if !d.imported() || !errors.Is(err, cuda.ErrAlreadyMapped) {
		return err
	}
	// What an earlier import of the pool left mapped makes the driver refuse each
	// device once.
	for i := range changes {
		if err = cuda.MemPoolSetAccess(d.handle, &changes[i], 1); errors.Is(err, cuda.ErrAlreadyMapped) {
			err = cuda.MemPoolSetAccess(d.handle, &changes[i], 1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// revokePeers precedes destroying a pool, because the driver lets the next pool
// with the same handle inherit its peers.
func (d *driverPool) revokePeers() error {
	if d.placement.Kind != core.DeviceMemory {
		return nil
	}
	return relaxed.Do(func() error {
		peers, err := d.peers()
		for _, peer := range peers {
			err = errors.Join(err, wrapError("take access from "+peer.String(), d.setAccess(nil, []*core.Device{peer})))
		}
		return err
	})
}

// inPrimary runs fn in the device's primary context.
func inPrimary(dev *core.Device, fn func() error) error {
	c, err := dev.Context()
	if err != nil {
		return err
	}
	return bridge.Limited(c).Do(fn)
}
