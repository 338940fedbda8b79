package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/service/internal/supervisor"
)

func dlqCommand(registry *pipeline.Registry) *cobra.Command {
	var source pipeline.Source
	var filter engine.LetterFilter
	cmd := parentCommand("dlq", "Show, replay or drop dead letters")
	addConfigFlags(cmd, &source)
	flags := cmd.PersistentFlags()
	flags.StringVar(&filter.Component, "component", "", "only those that this component rejected")
	flags.StringVar(&filter.Cause, "cause", "", "only those whose cause, as summary shows it, has this text in it")
	flags.Func("since", "only those from this `time` on: 2h, 2026-03-10 or 2026-03-10T08:00:00Z", func(text string) (err error) {
		filter.Since, err = parseSince(text)
		return err
	})
	add := func(use, short, long string, run func(*cobra.Command, chosenLetters) error) {
		cmd.AddCommand(&cobra.Command{
			Use: use, Short: short, Long: long, Args: cobra.NoArgs,
			RunE: withSaved(&source, func(cmd *cobra.Command, saved *engine.Saved) error {
				return run(cmd, chosenLetters{saved, filter})
			}),
		})
	}
	add("summary", "Count the dead letters by component and cause", "", summarizeLetters)
	add("list", "Print the dead letters as JSON lines, oldest first", "", listLetters)
	add("replay", "Feed the dead letters back in, through the current config",
		"Feed each dead letter back to the component that rejected it, once, through the bolts that are now before that.\n"+
			"A running service does this under the config that it is running; otherwise this command does, and reads no\n"+
			"source. What fails again stays. With shared state it waits for the service.",
		func(cmd *cobra.Command, letters chosenLetters) error { return replay(registry, cmd, source, letters) })
	add("drop", "Delete the dead letters for good", "", dropLetters)
	return cmd
}

// parseSince reads an age, a day in the local zone, or a time with its zone.
func parseSince(text string) (time.Time, error) {
	if age, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if since, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return since, nil
		}
	}
	return time.Time{}, errors.New("write an age such as 2h, a day such as 2026-03-10, or a time such as 2026-03-10T08:00:00Z")
}

// chosenLetters are the dead letters that a command's flags choose.
type chosenLetters struct {
	saved  *engine.Saved
	filter engine.LetterFilter
}

// each visits the letters, and returns the errors for those that cannot be read.
func (c chosenLetters) each(visit func(engine.DeadLetter)) error {
	var errs []error
	for letter, err := range c.saved.DeadLetters() {
		if err != nil {
			errs = append(errs, err)
		} else if c.filter.Matches(letter) {
			visit(letter)
		}
	}
	return errors.Join(errs...)
}

func (c chosenLetters) count() (count int) {
	_ = c.each(func(engine.DeadLetter) { count++ }) // Those that cannot be read are not counted.
	return count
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

func listLetters(cmd *cobra.Command, letters chosenLetters) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	err := letters.each(func(letter engine.DeadLetter) {
		line, _ := letter.MarshalJSON() // It cannot fail, and Flush reports a failed write.
		fmt.Fprintln(out, pipeline.Printable(string(line)))
	})
	return errors.Join(err, out.Flush())
}

func summarizeLetters(cmd *cobra.Command, letters chosenLetters) error {
	var summary engine.LetterSummary
	err := letters.each(summary.Add)
	out := bufio.NewWriter(cmd.OutOrStdout())
	groups := summary.Groups()
	if len(groups) == 0 {
		fmt.Fprintln(out, "There are no such dead letters.")
	}
	for _, group := range groups {
		reason, _, _ := strings.Cut(group.Example.Reason, "\n")
		fmt.Fprintf(out, "%d from %s: %s\n", group.Count, group.Component, pipeline.Printable(group.Cause))
		fmt.Fprintf(out, "  first    %s\n", group.First.Local().Format(time.RFC3339))
		fmt.Fprintf(out, "  last     %s\n", group.Last.Local().Format(time.RFC3339))
		fmt.Fprintf(out, "  example  %.300s\n", pipeline.Printable(reason))
		if raw := group.Example.Raw; raw != "" {
			fmt.Fprintf(out, "           %.300s\n", pipeline.Printable(raw))
		}
	}
	return errors.Join(err, out.Flush())
}

func dropLetters(cmd *cobra.Command, letters chosenLetters) error {
	count := letters.count()
	if err := letters.saved.DropDeadLetters(letters.filter); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Dead letters dropped: %d.\n", count)
	return nil
}

func replay(registry *pipeline.Registry, cmd *cobra.Command, source pipeline.Source, letters chosenLetters) error {
	p, err := registry.Load(source)
	if err != nil {
		return err
	}
	count := letters.count()
	if count == 0 {
		fmt.Fprintln(cmd.OutOrStdout(), "There are no dead letters.")
		return nil
	}
	if err := letters.saved.RequestReplayOf(letters.filter); err != nil {
		return err
	}
	p.Options.ReplayOnly = true
	if err := awaitReplay(cmd, p, letters.saved); err != nil {
		return err
	}
	saved, err := engine.OpenSaved(cmd.Context(), p.State)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Dead letters replayed: %d. Dead letters now: %d.\n", count, chosenLetters{saved: saved}.count())
	fmt.Fprintln(cmd.OutOrStdout(), "A running service delivers their rows with its next batch.")
	return nil
}

// awaitReplay leaves the replay to the process that has the state, and does it here if there is none.
// Shared state is always left to the copies that run on it.
func awaitReplay(cmd *cobra.Command, p *pipeline.Pipeline, saved *engine.Saved) error {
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
