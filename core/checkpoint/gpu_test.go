package checkpoint_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/checkpoint"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) { gputest.Main(m) }

const (
	readyLine = "the data is on the GPU"
	patience  = 30 * time.Second
)

// holdData is the child's part: it keeps data on the GPU until its input ends.
func holdData(t *testing.T) {
	stream := coretest.Stream(t)
	data := make([]uint32, 4<<20)
	for i := range data {
		data[i] = uint32(i) * 2654435761
	}
	buffer := coretest.Keep(core.Upload(stream, data))(t)
	gputest.Sync(t, stream)
	fmt.Println(readyLine)
	_, err := io.Copy(io.Discard, os.Stdin)
	require.NoError(t, err)
	assert.True(t, slices.Equal(data, coretest.Download(t, stream, buffer)), "the data on the GPU changed")
}

// within runs a step that cannot be cancelled, and stops the test if it fails or hangs.
func within(t *testing.T, what string, step func() error) {
	t.Helper()
	done, began := make(chan error, 1), time.Now()
	go func() { done <- step() }()
	select {
	case err := <-done:
		if errors.Is(err, errors.ErrUnsupported) {
			testenv.Unsupported(t, "the driver refused to %s: %v", what, err)
		}
		require.NoError(t, err, "failed to %s", what)
		t.Logf("%s: %v", what, time.Since(began))
	case <-time.After(patience):
		t.Fatalf("no answer in %v when trying to %s", patience, what)
	}
}

// startChild runs holdData in a child, which is killed when the test ends. finish
// lets it check its data.
func startChild(t *testing.T) (p *checkpoint.Process, finish func() error) {
	t.Helper()
	cmd := testenv.Command(t)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	ready, exited := make(chan error, 2), make(chan error, 1)
	go func() {
		var output strings.Builder
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			if lines.Text() == readyLine {
				ready <- nil
			}
			output.WriteString("\n| " + lines.Text())
		}
		err := cmd.Wait()
		ready <- fmt.Errorf("the child ended early:%s", &output)
		if err != nil {
			err = fmt.Errorf("the child: %w%s", err, &output)
		}
		exited <- err
	}()
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	within(t, "start the child", func() error { return <-ready })
	return process(t, cmd.Process.Pid), func() error { return errors.Join(input.Close(), <-exited) }
}

// onGPU reports whether NVML lists a process, or false if it cannot tell.
func onGPU(p *checkpoint.Process) bool {
	devices, _ := system.Devices()
	return slices.ContainsFunc(devices, func(d *system.Device) bool {
		processes, _ := d.ComputeProcesses()
		return slices.ContainsFunc(processes, func(q system.Process) bool { return q.PID == p.PID() })
	})
}

func checkpointAndRestore(t *testing.T, mapping checkpoint.Mapping) {
	p, finish := startChild(t)
	expect := func(want checkpoint.State) {
		t.Helper()
		var state checkpoint.State
		within(t, "read the state", func() (err error) { state, err = p.State(); return err })
		assert.Equal(t, want.String(), state.String())
	}
	expect(checkpoint.Running)
	thread, err := p.RestoreThreadID()
	assert.NoError(t, err)
	assert.Positive(t, thread)
	listed := onGPU(p)
	t.Logf("process %d has restore thread %d; NVML lists it: %v", p.PID(), thread, listed)

	within(t, "lock", func() error { return p.Lock(t.Context()) })
	expect(checkpoint.Locked)
	within(t, "checkpoint", p.Checkpoint)
	expect(checkpoint.Checkpointed)
	assert.Eventually(t, func() bool { return !onGPU(p) }, 5*time.Second, 20*time.Millisecond, "it still holds the GPU")
	within(t, "restore", func() error { return p.Restore(mapping) })
	expect(checkpoint.Locked)
	assert.Equal(t, listed, onGPU(p), "whether NVML lists it again")
	within(t, "unlock", p.Unlock)
	expect(checkpoint.Running)

	var refusal error
	within(t, "unlock again", func() error { refusal = p.Unlock(); return nil })
	assert.ErrorIs(t, refusal, cuda.ErrIllegalState)
	within(t, "have the child check its data", finish)
}

func TestGPUCheckpointKeepsData(t *testing.T) {
	if testenv.InChild(t) {
		holdData(t)
		return
	}
	gputest.NeedDriver(t, 12, 8)
	checkpointAndRestore(t, nil)
}

func TestGPURestoreWithMapping(t *testing.T) {
	if testenv.InChild(t) {
		holdData(t)
		return
	}
	gputest.NeedDriver(t, 13, 0)
	devices, err := system.Devices()
	require.NoError(t, err)
	mapping := checkpoint.Mapping{}
	for _, d := range devices {
		id, err := d.UUID()
		require.NoError(t, err)
		mapping[id] = id
	}
	checkpointAndRestore(t, mapping)
}
