// Package command is the command line: one file for each command.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/service/internal/pipeline"
)

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// Execute runs a command line and returns its exit status.
func Execute(ctx context.Context, registry *pipeline.Registry, release string, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "downspout",
		Short:         "Move access logs from Redis or Kafka into ClickHouse, exactly once",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		initCommand(registry), testCommand(registry), tuneCommand(registry), runCommand(registry),
		checkCommand(registry), parseCommand(), dlqCommand(registry), stateCommand(),
		graphCommand(registry), tapCommand(), schemaCommand(registry), versionCommand(release),
	)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(stderr, "downspout:", err)
	}
	return 1
}

// parentCommand returns a command that only has others under it. Left to cobra, a mistyped one would succeed.
func parentCommand(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var known []string
		for _, child := range cmd.Commands() {
			known = append(known, child.Name())
		}
		return fmt.Errorf("there is no command %q; %s", args[0], suggest.Hint(args[0], known))
	}}
}

func oneArgument(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("write it as: %s", cmd.UseLine())
	}
	return nil
}

// addConfigFlags adds the flags of every command that reads a config.
func addConfigFlags(cmd *cobra.Command, source *pipeline.Source) {
	flags := cmd.PersistentFlags()
	flags.StringVarP(&source.File, "config", "c", "downspout.yaml", "the config `file`")
	flags.StringArrayVar(&source.Sets, "set", nil, "override one value, as `path=value`; for example sinks.warehouse.batch.size=5000")
}

// warnings returns the log of a command that runs a topology for a purpose of its own.
func warnings(stderr io.Writer) *slog.Logger { return pipeline.LogSettings{Level: "warn"}.Open(stderr) }
