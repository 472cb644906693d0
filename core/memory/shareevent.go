package memory

import (
	"errors"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
)

// importedEvents has the token of each imported cuda.Event, since the driver
// exports only the events that it made.
var importedEvents sync.Map

// ExportEvent describes an event to other processes. The event was made with
// [core.EventOptions.Interprocess], or imported. It must stay open in the process
// that made it for as long as others use it. The result has no files.
func ExportEvent(e *core.Event) (*Descriptor, error) {
	state := bridge.Of[life.Handle](e)
	if err := state.Acquire("event"); err != nil {
		return nil, err
	}
	defer state.Ref.Release()
	if !e.Options().Interprocess {
		return nil, errors.New("the event was made without EventOptions.Interprocess")
	}
	r := record{body: body{Kind: EventDescriptor, Device: e.Device().UUID()}}
	if e.Options().BlockingSync {
		r.BlockingSync = 1
	}
	event := cuda.Event(state.Value)
	state.Ref.Expose()
	if known, found := importedEvents.Load(event); found {
		r.Token = known.(token)
		return newDescriptor(r, nil)
	}
	var name cuda.IPCEventHandle
	if err := e.Context().Do(func() error { return sharingRefused(cuda.IPCGetEventHandle(&name, event)) }); err != nil {
		return nil, fmt.Errorf("export an event: %w", err)
	}
	r.Token = name.Reserved
	return newDescriptor(r, nil)
}

// ImportEvent returns the event that another process described, in the primary
// context of the same GPU. The caller closes it.
//
// Either process can record it and wait for it. A wait is for the last record that
// was submitted before it, so the processes must tell each other when they have
// recorded. After the exporter has closed it or ended, only Close is allowed.
func ImportEvent(d *Descriptor) (e *core.Event, err error) {
	err = d.use(func(c *descriptorData) error {
		dev, err := core.DeviceByUUID(c.Device)
		if err != nil {
			return err
		}
		primary, err := dev.Context()
		if err != nil {
			return err
		}
		owner := &importedEvent{in: primary}
		err = primary.Do(func() error {
			err := cuda.IPCOpenEventHandle(&owner.event, cuda.IPCEventHandle{Reserved: c.Token})
			if errors.Is(err, cuda.ErrInvalidContext) {
				return fmt.Errorf("the process that made an event cannot import it: %w", err)
			}
			return err
		})
		if err == nil {
			importedEvents.Store(owner.event, c.Token)
			e, err = core.BorrowEvent(primary, owner.event, &core.EventOptions{Interprocess: true, BlockingSync: c.BlockingSync != 0}, owner)
		}
		if err != nil && owner.event != 0 {
			return errors.Join(err, owner.Close())
		}
		return err
	}, EventDescriptor)
	return e, wrapError("import an event", err)
}

type importedEvent struct {
	in    *core.Context
	event cuda.Event
}

func (i *importedEvent) Close() error {
	importedEvents.Delete(i.event)
	return i.in.Do(func() error { return cuda.EventDestroy(i.event) })
}
