package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "purecuda",
		Short: "Inspect CUDA on this machine and compile kernels for Go programs",
		Long: `Inspect CUDA on this machine and compile kernels for Go programs.

Reports go to standard output and diagnostics to standard error. The exit status
is 0 for success, 1 if something is missing or failed, and 2 for wrong usage.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newDoctorCommand())
	root.AddCommand(newDevicesCommand())
	root.AddCommand(newFindCommand())
	root.AddCommand(newCompileCommand())
	root.AddCommand(newCacheCommand())
	root.AddCommand(newGenCommand(), newGenWorkerCommand())
	root.AddCommand(newVersionCommand())
	return root
}

// An exitCode is the status that the process ends with.
type exitCode int

const (
	exitOK      exitCode = 0
	exitFailure exitCode = 1
	exitUsage   exitCode = 2
)

// An exitError gives an error its exit code.
type exitError struct {
	error
	code exitCode
}

func (e exitError) Unwrap() error { return e.error }

// usageErrorf returns an error that blames the command line. Any other error
// from a command's RunE is a failure.
func usageErrorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// run runs one command line and prints its error, if any.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) exitCode {
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // to cobra, nil means os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.InitDefaultCompletionCmd()
	assignExitCodes(root)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = knownTopic

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	exit := exitError{code: exitUsage} // cobra's own errors are all about the command line
	errors.As(err, &exit)
	message := "purecuda: " + safeText(strings.TrimSpace(err.Error())) + "\n"
	if exit.code == exitUsage {
		message += fmt.Sprintf("Run %q for usage.\n", cmd.CommandPath()+" --help")
	}
	_, _ = io.WriteString(stderr, message) // there is nowhere left to report to
	return exit.code
}

// assignExitCodes makes the errors of cmd and of the commands below it failures,
// and makes a command that only groups others demand one of them.
func assignExitCodes(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		assignExitCodes(sub)
	}
	runE := cmd.RunE
	if runE == nil {
		cmd.Args, cmd.RunE, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, demandCommand, 2
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := runE(cmd, args)
		if err == nil || errors.As(err, new(exitError)) {
			return err
		}
		return exitError{err, exitFailure}
	}
}

func demandCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		var names []string
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				names = append(names, sub.Name())
			}
		}
		return usageErrorf("give a command: %s", strings.Join(names, ", "))
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usageErrorf("unknown command %q. Did you mean %q?", args[0], near[0])
	}
	return usageErrorf("unknown command %q", args[0])
}

func knownTopic(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err == nil && len(rest) > 0 {
		return demandCommand(cmd, rest)
	}
	return err
}
