package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/dev/chaos"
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
	settle := faultFlags(cmd, &fleet.Seed, &fleet.Faults, 40)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if fleet.Kinds, err = kinds(); err != nil {
			return err
		}
		if err := settle(); err != nil {
			return err
		}
		return keepingEvidence(&fleet.Dir, func() error { return fleet.Run(cmd.Context()) })
	}
	return cmd
}
