package command

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/sinks/jsonl"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topology"
)

func parseCommand() *cobra.Command {
	var formats, sets []string
	cmd := &cobra.Command{
		Use:   "parse --format FORMAT [FILE...]",
		Short: "Print log lines as JSON, to try a format",
		Long: "Print one JSON object for each row of the files, or of standard input. Rejected lines go to standard\n" +
			"error with their line number and the reason, and the exit status is then 1.",
		Example: "  downspout parse --format combined access.log\n" +
			"  downspout parse --format '$remote_addr [$time_local] \"$request\" $status' --set zone=Europe/Paris access.log.gz",
		RunE: func(cmd *cobra.Command, paths []string) error {
			bolt := &parse.Bolt{Format: formats}
			overrides, err := config.Parse("", nil, sets)
			if err == nil {
				err = overrides.Decode("", []any{bolt})
			}
			if err != nil {
				return err
			}
			if len(paths) == 0 {
				paths = []string{"-"}
			}
			t := topology.New("parse")
			t.Spout("files", &file.Spout{Paths: paths})
			t.Bolt("parse", bolt).From("files").Parallelism(1) // One task keeps the lines in order.
			t.Bolt("print", &jsonl.Sink{Stdout: cmd.OutOrStdout(), Batch: batching.Limits{Size: 8192, Interval: 100 * time.Millisecond}}).From("parse")

			var rejected error
			stderr := &lockedWriter{to: cmd.ErrOrStderr()}
			err = engine.Run(cmd.Context(), t, engine.Options{
				Log: warnings(stderr),
				OnDeadLetter: func(letter engine.DeadLetter) {
					pipeline.PrintRejection(stderr, letter)
					rejected = errReported
				},
			})
			if fault, ok := errors.AsType[*topology.Error](err); ok {
				return fault.Err // The components' names are ours, and mean nothing to the user.
			}
			return errors.Join(err, rejected)
		},
	}
	cmd.Flags().StringArrayVarP(&formats, "format", "f", []string{"combined"}, "a preset, json, or a format pasted from a server's config; repeat it to try several in turn")
	cmd.Flags().StringArrayVar(&sets, "set", nil, "set another option of the parse bolt, as `key=value`")
	return cmd
}

// A lockedWriter lets the log and the rejections share a stream.
type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(line)
}
