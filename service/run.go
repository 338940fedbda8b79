package service

import (
	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/sinks/jsonl"
)

func (s *Service) runCommand() *cobra.Command {
	var source configSource
	var drain, dryRun bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a pipeline",
		Long: "Run a pipeline until its sources end or it is stopped. SIGTERM delivers what it holds, and exits 0.\n" +
			"The config is reloaded when its file changes, and on SIGHUP.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := s.load(source)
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
	source.addTo(cmd)
	cmd.Flags().BoolVar(&drain, "drain", false, "stop at the end of what the sources held at start")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print rows instead of writing them; join no group, commit nothing and save nothing")
	return cmd
}
