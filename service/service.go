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
	"io"
	"os"
	"os/signal"
	"syscall"

	redislog "github.com/redis/go-redis/v9/logging"

	"github.com/downspout-go/downspout/service/internal/command"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/topology"
)

// A Service knows the types of component that a config may name.
type Service struct {
	registry pipeline.Registry
}

// New returns a service with the built-in components.
func New() *Service {
	onlyEmit := map[string]bool{}
	for kind := range builtinBolts() {
		onlyEmit[kind] = kind != "shell" // A shell bolt's program may be an end in itself.
	}
	return &Service{pipeline.Registry{
		Spouts:    builtinSpouts(),
		Bolts:     builtinBolts(),
		Sinks:     builtinSinks(),
		Groupings: map[string]func(int) topology.Chooser{},
		OnlyEmit:  onlyEmit,
	}}
}

// RegisterSpout adds a type for the config's spouts.
func (s *Service) RegisterSpout(name string, newSpout func() topology.Spout) {
	s.registry.Spouts[name] = newSpout
}

// RegisterBolt adds a type for the config's bolts.
func (s *Service) RegisterBolt(name string, newBolt func() topology.Bolt) {
	s.registry.Bolts[name] = newBolt
}

// RegisterSink adds a type for the config's sinks.
func (s *Service) RegisterSink(name string, newSink func() topology.Bolt) {
	s.registry.Sinks[name] = newSink
}

// RegisterGrouping adds a custom grouping, which an input names as it would a built-in one.
func (s *Service) RegisterGrouping(name string, newChooser func(tasks int) topology.Chooser) {
	s.registry.Groupings[name] = newChooser
}

// Main runs the command line and exits. SIGINT and SIGTERM stop a run cleanly; a second one does not wait.
func (s *Service) Main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals)
	if os.Getenv("GOGC") == "" {
		paceCollections()
	}
	redislog.Disable() // go-redis would print every failed attempt. Components log each cause once instead.
	os.Exit(s.Execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// release is the version, which the linker sets in packaged builds.
var release string

// Execute runs a command line and returns its exit status.
func (s *Service) Execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return command.Execute(ctx, &s.registry, release, args, stdout, stderr)
}
