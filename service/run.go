package service

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/sinks/jsonl"
)

func (s *Service) runCommand() *cobra.Command {
	var flags configSource
	var drain, dryRun bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a pipeline",
		Long: "Run a pipeline until its sources end or it is stopped. SIGTERM delivers what it holds, and exits 0.\n" +
			"The config is reloaded when its file changes, and on SIGHUP.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := s.load(flags)
			if err != nil {
				return err
			}
			p.options.Drain, p.options.DryRun = drain, dryRun
			if dryRun {
				p.options.Divert = jsonl.NewPrinter(cmd.OutOrStdout())
			}
			return s.serve(cmd.Context(), p, cmd.ErrOrStderr())
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&drain, "drain", false, "stop at the end of what the sources held at start")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print rows instead of writing them; join no group, commit nothing and save nothing")
	return cmd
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
