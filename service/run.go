package service

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/sinks/jsonl"
)

func (s *Service) runCommand() *cobra.Command {
	var flags configFlags
	var drain, dryRun bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a pipeline",
		Long:  "Run a pipeline until its sources end or it is stopped. SIGTERM delivers what it holds, and exits 0.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := s.load(flags)
			if err != nil {
				return err
			}
			p.options.Drain, p.options.DryRun = drain, dryRun
			if dryRun {
				p.options.Divert = jsonl.NewPrinter(cmd.OutOrStdout())
				p.options.OnDeadLetter = func(letter engine.DeadLetter) { printRejection(cmd.ErrOrStderr(), letter) }
			}
			return p.run(cmd.Context(), cmd.ErrOrStderr())
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&drain, "drain", false, "stop at the end of what the sources held at start")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print rows instead of writing them; join no group, commit nothing and save nothing")
	return cmd
}

func (p *pipeline) run(ctx context.Context, stderr io.Writer) error {
	progress := newProgress(stderr, !p.options.DryRun)
	log := p.Log.open(progress)
	p.options.Log = log
	e, err := engine.New(p.topology, p.options)
	if err != nil {
		return p.locate(err)
	}
	began, ended := time.Now(), make(chan error, 1)
	go func() { ended <- e.Run(ctx) }()
	select {
	case err = <-ended:
	case <-e.Running():
		log.Info("running", "name", p.Name, "state", p.State)
		err = progress.follow(e, ended)
	}
	if err != nil {
		return p.locate(err)
	}
	log.Info("stopped", "rows_delivered", total(e, "rows_delivered_total"), "dead_letters", total(e, "dead_letters_total"),
		"took", time.Since(began).Round(time.Millisecond))
	return nil
}

func total(e *engine.Engine, meter string) (sum int64) {
	for _, meters := range e.Meters() {
		sum += meters[meter]
	}
	return sum
}

func printRejection(w io.Writer, letter engine.DeadLetter) {
	if letter.Spout == "" {
		fmt.Fprintf(w, "%s: %s\n", letter.Component, letter.Reason)
	} else {
		fmt.Fprintf(w, "%s:%d: %s\n", letter.Partition, letter.Offset, letter.Reason)
	}
}
