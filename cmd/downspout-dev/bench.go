package main

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/bench"
)

func benchCommand() *cobra.Command {
	var options bench.Options
	var patterns, names []string
	for _, c := range bench.Cases {
		names = append(names, c.Name)
	}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the cost of a row, beside ClickHouse's own Kafka table engine",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Rows < 1 || options.Runs < 1 {
				return errors.New("--rows and --runs must be at least 1")
			}
			for _, pattern := range patterns {
				matched := slices.DeleteFunc(slices.Clone(bench.Cases), func(c bench.Case) bool {
					match, _ := path.Match(pattern, c.Name) // A bad pattern matches nothing.
					return !match
				})
				if len(matched) == 0 {
					return fmt.Errorf("no case is named %s; there are %s", pattern, strings.Join(names, ", "))
				}
				options.Cases = append(options.Cases, matched...)
			}
			options.Progress = cmd.ErrOrStderr()
			results, err := bench.Run(cmd.Context(), options)
			if len(results) > 0 {
				fmt.Printf("\nMedians of %d runs of %d rows. Every table was verified.\n\n", options.Runs, options.Rows)
				err = errors.Join(err, bench.Report(cmd.OutOrStdout(), results))
			}
			return err
		},
	}
	binaryFlag(cmd, &options.Binary)
	cmd.Flags().StringSliceVar(&patterns, "cases", []string{"*"}, "names, or patterns such as kafka-*, of: "+strings.Join(names, ", "))
	cmd.Flags().IntVar(&options.Rows, "rows", 3_000_000, "rows in each run")
	cmd.Flags().IntVar(&options.Runs, "runs", 3, "runs of each case")
	cmd.Flags().Uint64Var(&options.Seed, "seed", 1, "the workload's seed")
	cmd.Flags().StringArrayVar(&options.Settings, "set", nil, "a setting for downspout, such as sinks.warehouse.batch.size=10000")
	return cmd
}
