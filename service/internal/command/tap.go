package command

import (
	"fmt"
	"io"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/service/internal/pipeline"
)

func tapCommand() *cobra.Command {
	var source pipeline.Source
	var rate, limit int
	cmd := &cobra.Command{
		Use:   "tap COMPONENT[.STREAM]",
		Short: "Print a live sample of a running service's stream",
		Long:  "Print a live sample of a stream as JSON lines. It has the fields that something downstream uses.",
		Args:  oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := pipeline.LoadSettings(source)
			if err != nil {
				return err
			}
			query := url.Values{"stream": {args[0]}, "rate": {strconv.Itoa(rate)}, "limit": {strconv.Itoa(limit)}}
			rows, err := admin.Get(cmd.Context(), p.HTTP, "/api/tap?"+query.Encode())
			if err != nil {
				return err
			}
			defer rows.Close()
			if _, err := io.Copy(cmd.OutOrStdout(), rows); err != nil && cmd.Context().Err() == nil {
				return fmt.Errorf("the service went away: %w", err)
			}
			return nil
		},
	}
	addConfigFlags(cmd, &source)
	cmd.Flags().IntVar(&rate, "rate", 10, "the most rows per second")
	cmd.Flags().IntVarP(&limit, "limit", "n", 0, "stop after this many rows")
	return cmd
}
