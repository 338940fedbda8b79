package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/dev/bench"
)

func benchCommand() *cobra.Command {
	var options bench.Options
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the cost of a row, beside its peers",
		Long:  "Measure the cost of a row, beside its peers. The cases spate-* (which need cargo, with Rust 1.96) and flink-* run only if --cases is given.",
		Args:  cobra.NoArgs,
	}
	binaryFlag(cmd, &options.Binary)
	cases := choiceFlag(cmd, "cases", bench.Cases, func(c bench.Case) string { return c.Name })
	cmd.Flags().StringVar(&options.Baseline, "baseline", "", "another downspout, to run in turn with it and in place of any peer")
	cmd.Flags().IntVar(&options.Rows, "rows", 3_000_000, "rows in each run")
	cmd.Flags().IntVar(&options.Runs, "runs", 3, "runs of each case")
	cmd.Flags().Uint64Var(&options.Seed, "seed", 1, "the workload's seed")
	cmd.Flags().StringArrayVar(&options.Settings, "set", nil, "a setting for downspout, such as sinks.warehouse.batch.size=10000")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if options.Rows < 1 || options.Runs < 1 {
			return errors.New("--rows and --runs must be at least 1")
		}
		if options.Cases, err = cases(); err != nil {
			return err
		}
		if !cmd.Flags().Changed("cases") {
			options.Cases = slices.DeleteFunc(options.Cases, func(c bench.Case) bool { return c.Optional })
		}
		if options.Baseline != "" {
			if options.Baseline, err = filepath.Abs(options.Baseline); err != nil {
				return err
			}
		}
		options.Progress = cmd.ErrOrStderr()
		results, err := bench.Run(cmd.Context(), options)
		if len(results) > 0 {
			fmt.Printf("\nMedians of %d runs, mostly of %d rows. Every table was verified.\n", options.Runs, options.Rows)
			err = errors.Join(err, bench.Report(cmd.OutOrStdout(), results))
		}
		return err
	}
	return cmd
}
