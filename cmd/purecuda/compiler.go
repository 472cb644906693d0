package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// A compilerChoice is the value of --compiler. Empty means NVRTC.
type compilerChoice string

const (
	compilerNVRTC compilerChoice = "nvrtc"
	compilerNVCC  compilerChoice = "nvcc"
)

func (c *compilerChoice) register(cmd *cobra.Command) {
	cmd.Flags().Var(c, "compiler", "nvrtc, or nvcc for a file with host code or the host's headers")
	choices := []string{string(compilerNVRTC), string(compilerNVCC)}
	_ = cmd.RegisterFlagCompletionFunc("compiler", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// untilInterrupted returns a context that a signal ends, so that the compilers'
// processes are stopped and their temporary files removed.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
}

func (c *compilerChoice) String() string { return string(cmp.Or(*c, compilerNVRTC)) }
func (*compilerChoice) Type() string     { return "name" }

func (c *compilerChoice) Set(text string) error {
	if *c = compilerChoice(text); *c != compilerNVRTC && *c != compilerNVCC {
		return errors.New("give nvrtc or nvcc")
	}
	return nil
}
