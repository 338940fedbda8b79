package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/chaos"
)

func chaosFleetCommand() *cobra.Command {
	fleet := &chaos.Fleet{Progress: os.Stdout}
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Have three copies with state in S3 join, leave, freeze and die, then check rows, a join and windows",
		Args:  cobra.NoArgs,
	}
	binaryFlag(cmd, &fleet.Binary)
	kinds := choiceFlag(cmd, "kinds", chaos.FleetFaults, func(f chaos.FleetFault) string { return f.Name })
	cmd.Flags().Uint64Var(&fleet.Seed, "seed", 0, "the seed of the messages and the faults (default random)")
	cmd.Flags().IntVar(&fleet.Faults, "faults", 40, "how many faults to inject")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if fleet.Faults < 0 {
			return errors.New("--faults must not be negative")
		}
		if fleet.Kinds, err = kinds(); err != nil {
			return err
		}
		if !cmd.Flags().Changed("seed") {
			fleet.Seed = rand.Uint64N(1e6)
		}
		fmt.Println("seed", fleet.Seed)
		return keepingEvidence(&fleet.Dir, func() error { return fleet.Run(cmd.Context()) })
	}
	return cmd
}
