package command

import (
	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/service/internal/supervisor"
	"github.com/downspout-go/downspout/sinks/jsonl"
)

func runCommand(registry *pipeline.Registry) *cobra.Command {
	var source pipeline.Source
	var drain, dryRun bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a pipeline",
		Long: "Run a pipeline until its sources end or it is stopped. SIGTERM delivers what it holds, and exits 0.\n" +
			"The config is reloaded when its file changes, and on SIGHUP.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := registry.Load(source)
			if err != nil {
				return err
			}
			p.Options.Drain, p.Options.DryRun = drain, dryRun
			if dryRun {
				p.Options.Divert = jsonl.NewPrinter(cmd.OutOrStdout())
			}
			return supervisor.Serve(cmd.Context(), p, cmd.ErrOrStderr())
		},
	}
	addConfigFlags(cmd, &source)
	cmd.Flags().BoolVar(&drain, "drain", false, "stop at the end of what the sources held at start")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print rows instead of writing them; join no group, commit nothing and save nothing")
	return cmd
}
