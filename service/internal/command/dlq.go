package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/service/internal/supervisor"
)

func dlqCommand(registry *pipeline.Registry) *cobra.Command {
	var source pipeline.Source
	cmd := parentCommand("dlq", "Show, replay or drop dead letters")
	addConfigFlags(cmd, &source)
	cmd.AddCommand(&cobra.Command{
		Use:   "list",
		Short: "Print the dead letters as JSON lines, oldest first",
		Args:  cobra.NoArgs,
		RunE:  withSaved(&source, listLetters),
	}, &cobra.Command{
		Use:   "replay",
		Short: "Feed each dead letter to the component that rejected it",
		Long: "Feed each dead letter to the component that rejected it, once. A running service does this under the\n" +
			"config that it is running; otherwise this command does, and reads no source. What fails again stays.\n" +
			"With shared state it waits for the service.",
		Args: cobra.NoArgs,
		RunE: withSaved(&source, func(cmd *cobra.Command, saved *engine.Saved) error { return replay(registry, cmd, source, saved) }),
	}, &cobra.Command{
		Use:   "drop",
		Short: "Delete the dead letters for good",
		Args:  cobra.NoArgs,
		RunE: withSaved(&source, func(cmd *cobra.Command, saved *engine.Saved) error {
			count := countLetters(saved)
			if err := saved.DropDeadLetters(); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Dead letters dropped: %d.\n", count)
			return nil
		}),
	})
	return cmd
}

func withSaved(source *pipeline.Source, run func(*cobra.Command, *engine.Saved) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		p, err := pipeline.LoadSettings(*source)
		if err != nil {
			return err
		}
		saved, err := engine.OpenSaved(cmd.Context(), p.State)
		if err != nil {
			return p.Locate(err)
		}
		return run(cmd, saved)
	}
}

func listLetters(cmd *cobra.Command, saved *engine.Saved) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	var errs []error
	for letter, err := range saved.DeadLetters() {
		if err != nil {
			errs = append(errs, err)
			continue
		}
		line, _ := letter.MarshalJSON() // It cannot fail, and Flush reports a failed write.
		fmt.Fprintln(out, pipeline.Printable(string(line)))
	}
	return errors.Join(append(errs, out.Flush())...)
}

func countLetters(saved *engine.Saved) (count int) {
	for _, err := range saved.DeadLetters() {
		if err == nil {
			count++
		}
	}
	return count
}

func replay(registry *pipeline.Registry, cmd *cobra.Command, source pipeline.Source, saved *engine.Saved) error {
	p, err := registry.Load(source)
	if err != nil {
		return err
	}
	count := countLetters(saved)
	if count == 0 {
		fmt.Fprintln(cmd.OutOrStdout(), "There are no dead letters.")
		return nil
	}
	if err := saved.RequestReplay(); err != nil {
		return err
	}
	p.Options.ReplayOnly = true
	if err := awaitReplay(registry, cmd, p, saved); err != nil {
		return err
	}
	if saved, err = engine.OpenSaved(cmd.Context(), p.State); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Dead letters replayed: %d. Dead letters now: %d.\n", count, countLetters(saved))
	return nil
}

// awaitReplay leaves the replay to the process that has the state, and does it here if there is none.
// Shared state is always left to the copies that run on it.
func awaitReplay(registry *pipeline.Registry, cmd *cobra.Command, p *pipeline.Pipeline, saved *engine.Saved) error {
	for {
		if pending, err := saved.ReplayPending(); err != nil || !pending {
			return err
		}
		if !p.IsShared() {
			if err := supervisor.Serve(cmd.Context(), p, cmd.ErrOrStderr()); err != nil && !errors.Is(err, engine.ErrStateInUse) {
				return err
			}
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-cmd.Context().Done():
			return fmt.Errorf("%w; the replay goes on in the running service, or at its next start", context.Cause(cmd.Context()))
		}
	}
}
