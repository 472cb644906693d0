package bridge

import (
	"io"

	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// Context makes and destroys the driver objects of a context. For a green
// context it uses the device's primary one, whose objects the two share. It is
// the [life.Ref.Subject] of a core.Context, and its caller holds that context.
type Context interface {
	// Do runs fn with the context current.
	Do(fn func() error) error
	// Limited returns a *core.Context; see [Limited].
	Limited() Linked[life.Handle]
	// Create is Do for build, followed by undo if the thread cannot be restored.
	// If build runs out of memory it is tried once more, as an allocation is.
	Create(build, undo func() error) error
	// WhenIdle is Do for destroy, once the work that may use object is done. It
	// then releases the holds in then. If that takes more than a moment, it
	// returns nil and goes on in the background.
	WhenIdle(object life.Handle, destroy func() error, then life.Holds) error
}

// HoldContext acquires a core.Context, which may be nil or closed, into holds.
func HoldContext(holds *life.Holds, context Linked[life.Handle]) (Context, error) {
	handle := Of(context)
	if err := holds.Acquire(handle, "context"); err != nil {
		return nil, err
	}
	return handle.Ref.Subject.(Context), nil
}

// Limited returns a view of a *core.Context whose Do runs for only a few goroutines at once, so that
// a slow driver cannot use up the process's threads. The function must not wait for a goroutine
// that may be waiting for such a Do. A nil or closed context is returned as it is.
func Limited[C Linked[life.Handle]](context C) C {
	if handle := Of[life.Handle](context); handle.Usable() {
		return handle.Ref.Subject.(Context).Limited().(C)
	}
	return context
}

// A Loan owns memory that must be given back on the goroutine that releases it last, such as a
// mapped OpenGL buffer. Return must itself order the release after the GPU's work.
type Loan struct {
	Terms
	Return func() error
}

// IsLoan reports whether owner, which may be nil, is a [Loan].
func IsLoan(owner io.Closer) bool {
	_, loan := owner.(*Loan)
	return loan
}

// Terms is embedded in the owner of borrowed memory, to say whether the memory is read-only.
type Terms struct{ ReadOnly bool }

func (t Terms) readOnly() bool { return t.ReadOnly }

// AccessTo returns how work may use the memory of owner, which may be nil.
func AccessTo(owner io.Closer) order.Access {
	if terms, ok := owner.(interface{ readOnly() bool }); ok && terms.readOnly() {
		return order.ReadOnly
	}
	return 0
}

// Close calls Return.
func (l *Loan) Close() error { return l.Return() }

// Unpooled is embedded in a core.MemoryResource whose memory is ready for every
// stream when Allocate returns, and whose Free waits for the stream.
type Unpooled struct{}

func (Unpooled) unpooled() {}

// IsUnpooled reports whether resource embeds [Unpooled].
func IsUnpooled[R any](resource R) bool {
	_, ok := any(resource).(interface{ unpooled() })
	return ok
}
