package command

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/pipeline"
)

func stateCommand() *cobra.Command {
	var source pipeline.Source
	var batches bool
	drop := &cobra.Command{
		Use:   "drop COMPONENT",
		Short: "Discard one component's positions, keyed state and held tuples",
		Long: "Discard one component's positions, keyed state and held tuples. The spool, undelivered batches and dead\n" +
			"letters stay. The service must be stopped.",
		Args: oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := pipeline.LoadSettings(source)
			if err != nil {
				return err
			}
			dropped, err := engine.DropState(cmd.Context(), p.State, args[0], batches)
			if err != nil {
				return p.Locate(err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Dropped from %s: %s.\n", args[0], dropped)
			return nil
		},
	}
	drop.Flags().BoolVar(&batches, "batches", false, "discard its undelivered batches too, and lose their rows")

	cmd := parentCommand("state", "Show or drop what is saved")
	addConfigFlags(cmd, &source)
	cmd.AddCommand(drop, &cobra.Command{
		Use:   "show",
		Short: "Show what the last checkpoint holds",
		Args:  cobra.NoArgs,
		RunE:  withSaved(&source, showState),
	})
	return cmd
}

func showState(cmd *cobra.Command, saved *engine.Saved) error {
	out := cmd.OutOrStdout()
	for _, component := range saved.Components() {
		fmt.Fprintf(out, "%s: %s\n", component.Name, component.Summary)
		for _, key := range slices.Sorted(maps.Keys(component.Positions)) {
			position := component.Positions[key]
			fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("  %s at %d  %s", key, position.Offset, position.Note), " "))
		}
	}
	fmt.Fprintf(out, "dead letters: %d\n", chosenLetters{saved: saved}.count())
	return nil
}
