// Package sample has a test for each way that a test can end.
package sample

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	code := m.Run()
	if os.Getenv("SAMPLE_LEAK") != "" {
		fmt.Println("a buffer leaked")
		code = 1
	}
	os.Exit(code)
}

func TestParallel(t *testing.T) { t.Parallel() }

func TestPasses(t *testing.T) {
	t.Log("quiet success")
	fmt.Println("--- FAIL: TestImpostor (0.00s)")
}

func TestReadsTestdata(t *testing.T) {
	if _, err := os.Stat("testdata/present"); err != nil {
		t.Fatal(err)
	}
}

func TestSubtests(t *testing.T) {
	t.Run("good", func(*testing.T) {})
	t.Run("bad", func(t *testing.T) { t.Error("wrong sum") })
}

func TestPanics(*testing.T) { panic("out of range") }

func TestExits(*testing.T) { os.Exit(0) }

func TestHangs(*testing.T) { time.Sleep(time.Hour) }

func TestGPU(t *testing.T) { testenv.NoGPU(t, os.ErrNotExist) }

func TestNeedsTwoCards(t *testing.T) { testenv.Unsupported(t, "one card") }

func TestLast(*testing.T) {}
