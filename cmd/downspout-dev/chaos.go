package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/dev/chaos"
)

func chaosCommand() *cobra.Command {
	var options chaos.Options
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Break things at random while messages flow, then check every row",
		Args:  cobra.NoArgs,
	}
	cmd.AddCommand(chaosFleetCommand())
	binaryFlag(cmd, &options.Binary)
	kinds := choiceFlag(cmd, "kinds", chaos.Faults, func(f chaos.Fault) string { return f.Name })
	settle := faultFlags(cmd, &options.Seed, &options.Faults, 200)
	cmd.Flags().BoolVar(&options.NoDeduplication, "no-deduplication", false, "use tables that ignore tokens, to see the checker fail")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if options.Kinds, err = kinds(); err != nil {
			return err
		}
		if err := settle(); err != nil {
			return err
		}
		options.Progress = cmd.OutOrStdout()
		return keepingEvidence(&options.Dir, func() error {
			verdict, err := chaos.Run(cmd.Context(), options)
			if err != nil {
				return fmt.Errorf("seed %d: %w", options.Seed, err)
			}
			fmt.Printf("\nseed %d, %d faults\n%s", options.Seed, options.Faults, verdict)
			if !verdict.OK() {
				return fmt.Errorf("seed %d: the guarantees did not hold", options.Seed)
			}
			return nil
		})
	}
	return cmd
}

// faultFlags gives a command --seed and --faults. What it returns checks them, and draws and prints the seed.
func faultFlags(cmd *cobra.Command, seed *uint64, faults *int, usual int) (settle func() error) {
	cmd.Flags().Uint64Var(seed, "seed", 0, "the seed of the messages and the faults (default random)")
	cmd.Flags().IntVar(faults, "faults", usual, "how many faults to inject")
	return func() error {
		if *faults < 0 {
			return errors.New("--faults must not be negative")
		}
		if !cmd.Flags().Changed("seed") {
			*seed = rand.Uint64N(1e6)
		}
		fmt.Println("seed", *seed)
		return nil
	}
}

func outageCommand() *cobra.Command {
	outage := chaos.Outage{Progress: os.Stdout}
	cmd := &cobra.Command{
		Use:   "outage",
		Short: "Keep ClickHouse down under Pub/Sub load, and report loss and peak memory",
		Long:  "Keep ClickHouse down under Pub/Sub load, and report loss and peak memory. The defaults need 10 GB of temporary disk.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return keepingEvidence(&outage.Dir, func() error { return outage.Run(cmd.Context()) })
		},
	}
	binaryFlag(cmd, &outage.Binary)
	cmd.Flags().DurationVar(&outage.Length, "length", 10*time.Minute, "how long ClickHouse is down")
	cmd.Flags().IntVar(&outage.Rate, "rate", 50_000, "messages a second")
	return cmd
}

// keepingEvidence gives run a temporary folder, which is left in place if it fails.
func keepingEvidence(dir *string, run func() error) (err error) {
	if *dir, err = os.MkdirTemp("", "downspout-chaos-"); err != nil {
		return err
	}
	if err = run(); err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w\nThe config, the state and the log are in %s", err, *dir)
	}
	return errors.Join(err, os.RemoveAll(*dir))
}
