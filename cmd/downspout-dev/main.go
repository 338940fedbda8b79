// Command downspout-dev runs the demo, the benchmark and the fault suite, on servers that it starts itself.
// The Makefile calls it. Nothing of it is linked into downspout.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

func main() {
	root := &cobra.Command{
		Use:               "downspout-dev",
		Short:             "Try, measure and break Downspout on local servers",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(demoCommand(), benchCommand(), chaosCommand(), outageCommand(), withKafkaCommand())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "downspout-dev:", err)
		os.Exit(1)
	}
}

// binaryFlag gives a command the flag that names the downspout to run, and checks it.
func binaryFlag(cmd *cobra.Command, binary *string) {
	cmd.Flags().StringVar(binary, "binary", "bin/downspout", "the downspout to run")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if _, err := os.Stat(*binary); err != nil {
			return fmt.Errorf("%w; run make build", err)
		}
		*binary, err = filepath.Abs(*binary)
		return err
	}
}

// choiceFlag gives a command a flag that picks from a table by name, and returns how to get the choice.
func choiceFlag[T any](cmd *cobra.Command, flag string, table []T, nameOf func(T) string) func() ([]T, error) {
	var names []string
	for _, row := range table {
		names = append(names, nameOf(row))
	}
	patterns := cmd.Flags().StringSlice(flag, []string{"*"}, "names, or patterns with *, of: "+strings.Join(names, ", "))
	return func() (chosen []T, _ error) {
		for _, pattern := range *patterns {
			had := len(chosen)
			for i, name := range names {
				if match, _ := path.Match(pattern, name); match { // A bad pattern matches nothing.
					chosen = append(chosen, table[i])
				}
			}
			if len(chosen) == had {
				return nil, fmt.Errorf("--%s: nothing is named %s; choose from %s", flag, pattern, strings.Join(names, ", "))
			}
		}
		if len(chosen) == 0 {
			return nil, fmt.Errorf("--%s is empty; choose from %s", flag, strings.Join(names, ", "))
		}
		return chosen, nil
	}
}

func withKafkaCommand() *cobra.Command {
	const variable = "DOWNSPOUT_TEST_KAFKA"
	cmd := &cobra.Command{
		Use:   "with-kafka COMMAND [ARG...]",
		Short: "Run a command with a Kafka broker in " + variable + ", unless that names one already",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			child := exec.CommandContext(cmd.Context(), args[0], args[1:]...)
			child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
			if os.Getenv(variable) == "" {
				broker, err := devserver.StartKafka(cmd.Context())
				if err != nil {
					return err
				}
				defer broker.Close()
				child.Env = append(os.Environ(), variable+"="+broker.Addr)
			}
			if err := child.Run(); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
