// Package service is the downspout command: it builds a topology from a YAML file and runs it.
//
// A program with components of its own gets the whole service by registering them:
//
//	func main() {
//		s := service.New()
//		s.RegisterBolt("shout", func() topology.Bolt { return new(Shout) })
//		s.Main()
//	}
//
// A component's options are its tagged fields: see package option.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/topology"
)

// A Service knows the types of component that a config may name.
type Service struct {
	spouts    map[string]func() topology.Spout
	bolts     map[string]func() topology.Bolt
	sinks     map[string]func() topology.Bolt
	groupings map[string]func(tasks int) topology.Chooser
}

// New returns a service with the built-in components.
func New() *Service {
	return &Service{spouts: builtinSpouts(), bolts: builtinBolts(), sinks: builtinSinks(), groupings: map[string]func(int) topology.Chooser{}}
}

// RegisterSpout adds a type for the config's spouts.
func (s *Service) RegisterSpout(name string, newSpout func() topology.Spout) {
	s.spouts[name] = newSpout
}

// RegisterBolt adds a type for the config's bolts.
func (s *Service) RegisterBolt(name string, newBolt func() topology.Bolt) { s.bolts[name] = newBolt }

// RegisterSink adds a type for the config's sinks.
func (s *Service) RegisterSink(name string, newSink func() topology.Bolt) { s.sinks[name] = newSink }

// RegisterGrouping adds a custom grouping, which an input names as it would a built-in one.
func (s *Service) RegisterGrouping(name string, newChooser func(tasks int) topology.Chooser) {
	s.groupings[name] = newChooser
}

// Main runs the command line and exits. SIGINT and SIGTERM stop a run cleanly; a second one does not wait.
func (s *Service) Main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25) // Frames hold no pointers, so collecting often is cheap, and saves much memory.
	}
	os.Exit(s.Execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// Execute runs a command line and returns its exit status.
func (s *Service) Execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "downspout",
		Short:         "Move access logs from Redis or Kafka into ClickHouse, exactly once",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(s.initCommand(), s.testCommand(), s.tuneCommand(), s.runCommand(), s.checkCommand(), parseCommand(), s.dlqCommand(), s.stateCommand(),
		s.graphCommand(), tapCommand(), s.schemaCommand(), versionCommand())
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
