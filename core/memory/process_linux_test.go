package memory_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const roleVariable = "PURECUDA_TEST_ROLE"

// end is one end of a connection between two processes of a test.
type end struct {
	*net.UnixConn
	t *testing.T
}

func connect(t *testing.T, f *os.File) end {
	t.Helper()
	conn := must(net.FileConn(f))(t)
	require.NoError(t, f.Close())
	require.NoError(t, conn.SetDeadline(time.Now().Add(45*time.Second)))
	t.Cleanup(func() { _ = conn.Close() })
	return end{conn.(*net.UnixConn), t}
}

func socketPair(t *testing.T, kind int) (a, b *os.File) {
	t.Helper()
	fds := must(unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0))(t)
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
}

// asChild returns the connection to the parent if this process was started for role.
func asChild(t *testing.T, role string) (parent end, ok bool) {
	t.Helper()
	if os.Getenv(roleVariable) != role {
		return end{}, false
	}
	return connect(t, os.NewFile(3, "socket")), true
}

type child struct {
	end
	cmd    *exec.Cmd
	output bytes.Buffer
	wait   func() error
}

// startChild runs the test again in another process, in the given role. Its
// output is shown if the test fails.
func startChild(t *testing.T, role string, files ...*os.File) *child {
	t.Helper()
	here, there := socketPair(t, unix.SOCK_STREAM)
	c := &child{end: connect(t, here), cmd: testenv.Command(t, roleVariable+"="+role)}
	c.cmd.ExtraFiles, c.cmd.Stdout, c.cmd.Stderr = append([]*os.File{there}, files...), &c.output, &c.output
	require.NoError(t, c.cmd.Start())
	require.NoError(t, there.Close())
	c.wait = sync.OnceValue(c.cmd.Wait)
	t.Cleanup(func() {
		if err := c.wait(); t.Failed() { // the end of the test has killed it
			t.Logf("the %s ended with %v:\n| %s", role, err, strings.ReplaceAll(c.output.String(), "\n", "\n| "))
		}
	})
	return c
}

// finish waits for the child to pass.
func (c *child) finish() {
	c.t.Helper()
	timer := time.AfterFunc(45*time.Second, func() { _ = c.cmd.Process.Kill() })
	defer timer.Stop()
	require.NoError(c.t, c.wait())
	require.Contains(c.t, c.output.String(), "--- PASS: "+c.t.Name())
}

func (c *child) kill() {
	c.t.Helper()
	require.NoError(c.t, c.cmd.Process.Kill())
	require.ErrorContains(c.t, c.wait(), "killed")
}

func (e end) say(word string) {
	e.t.Helper()
	must(io.WriteString(e, word))(e.t)
}

func (e end) hear(word string) {
	e.t.Helper()
	got := make([]byte, len(word))
	_, err := io.ReadFull(e, got)
	require.NoError(e.t, err, "waiting for %q", word)
	require.Equal(e.t, word, string(got))
}

// send sends and closes the result of an export.
func (e end) send(d *memory.Descriptor, err error) {
	e.t.Helper()
	require.NoError(e.t, err)
	require.NoError(e.t, memory.Send(e.UnixConn, d))
	assert.NoError(e.t, d.Close())
}

func (e end) receive() *memory.Descriptor {
	e.t.Helper()
	return keep(memory.Receive(e.UnixConn))(e.t)
}
