package command

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/service/internal/pipeline"
)

// checkTimeout ends a check of servers that neither answer nor refuse.
const checkTimeout = 30 * time.Second

func checkCommand(registry *pipeline.Registry) *cobra.Command {
	var source pipeline.Source
	var offline bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check a config, its servers and its tables, and change nothing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), checkTimeout)
			defer cancel()
			p, err := registry.Load(source)
			if err == nil && !offline {
				err = p.Recall(ctx)
			}
			if err != nil {
				return err
			}
			findings, err := p.Check(ctx, offline)
			if advice := p.NameAdvice(); advice != "" {
				fmt.Fprintln(cmd.OutOrStdout(), "name:", advice)
			}
			for _, finding := range findings {
				for _, line := range finding.Lines {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", finding.Component, line)
				}
				if finding.Err != nil {
					fmt.Fprintln(cmd.ErrOrStderr(), "downspout:", finding.Err)
					err = errReported
				}
			}
			if err == nil && offline {
				fmt.Fprintf(cmd.OutOrStdout(), "%s is valid; its servers and tables were not checked.\n", source.File)
			} else if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s is ready to run.\n", source.File)
			}
			return err
		},
	}
	addConfigFlags(cmd, &source)
	cmd.Flags().BoolVar(&offline, "offline", false, "check the file only, and connect to nothing")
	return cmd
}
