package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/service/internal/standin"
	"github.com/downspout-go/downspout/service/internal/starter"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const initSampleLines = 10_000

// An initializer is one use of `downspout init`.
type initializer struct {
	starter.Choices
	registry    *pipeline.Registry
	formats     []string
	nginxConf   string
	force       bool
	wait        time.Duration
	out, stderr io.Writer

	schema, schemaRegistry string
	schemaFormats          []string // those that the schemas may be for; nil without any
}

func initCommand(registry *pipeline.Registry) *cobra.Command {
	n := &initializer{registry: registry}
	cmd := &cobra.Command{
		Use:   "init [FILE...]",
		Short: "Recognise a log's format, and write a config and its CREATE TABLE",
		Long: "Read a sample of files, a channel, a topic or syslog, recognise its format, and write a config and a .sql file\n" +
			"with the table that it will create. With both files and another source, the files are only the sample.\n" +
			"It joins no group, commits nothing and does not connect to ClickHouse.",
		Example: "  downspout init /var/log/nginx/access.log\n" +
			"  downspout init --channel access-logs --nginx-conf /etc/nginx/nginx.conf\n" +
			"  downspout init --topic access-logs --brokers kafka:9092 --clickhouse clickhouse://warehouse:9000/default",
		RunE: func(cmd *cobra.Command, files []string) error {
			n.Files, n.out, n.stderr = files, cmd.OutOrStdout(), cmd.ErrOrStderr()
			for server, source := range map[string]string{"redis": "channel", "brokers": "topic"} {
				if cmd.Flags().Changed(server) && !cmd.Flags().Changed(source) {
					return fmt.Errorf("--%s needs --%s, to say what to read there", server, source)
				}
			}
			return n.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&n.File, "config", "c", "downspout.yaml", "the config `file` to write")
	flags.BoolVar(&n.force, "force", false, "overwrite the config and its .sql file")
	flags.BoolVar(&n.Follow, "follow", false, "have the config keep reading the files as they grow")
	flags.StringArrayVar(&n.Channels, "channel", nil, "a Redis Pub/Sub channel to read")
	flags.StringVar(&n.Redis, "redis", "${REDIS_URL:-redis://localhost:6379}", "the `url` of the channel's server")
	flags.StringSliceVar(&n.Topics, "topic", nil, "a Kafka topic to read")
	flags.StringSliceVar(&n.Brokers, "brokers", []string{"localhost:9092"}, "some of the topic's brokers")
	flags.StringVar(&n.Syslog, "syslog", "", "an `address` to receive syslog on, such as 127.0.0.1:5514")
	flags.DurationVar(&n.wait, "wait", 10*time.Second, "how long to listen to a channel, a topic or syslog")
	flags.StringArrayVarP(&n.formats, "format", "f", nil, "a preset, a format pasted from a server's config, or the name of a log_format in --nginx-conf")
	flags.StringVar(&n.nginxConf, "nginx-conf", "", "an nginx.conf `file` to take the formats from, and the logs if none are named")
	flags.StringVar(&n.schema, "schema", "", "the .avsc or .proto `file` that the messages were written with")
	flags.StringVar(&n.schemaRegistry, "registry", "", "the `url` of the registry that has the messages' Avro or Protobuf schemas")
	flags.StringVar(&n.ClickHouse, "clickhouse", "${CLICKHOUSE_URL:-clickhouse://localhost:9000/default}", "the `url` to insert at")
	flags.StringVar(&n.Table, "table", "access_logs", "the table to insert into")
	flags.StringArrayVar(&n.Sets, "set", nil, "write one more value, as `path=value`; for example spouts.logs.tls=true")
	cmd.MarkFlagsMutuallyExclusive("channel", "topic", "syslog")
	return cmd
}

func (n *initializer) run(ctx context.Context) error {
	stem := strings.TrimSuffix(n.File, filepath.Ext(n.File))
	sqlFile := stem + ".sql"
	// Two configs on one state would each skip what the other has read.
	if n.State = "./state"; filepath.Base(stem) != "downspout" {
		n.State = "./" + filepath.Base(stem) + "-state"
	}
	for _, path := range []string{n.File, sqlFile} {
		if _, err := os.Lstat(path); err == nil && !n.force {
			return fmt.Errorf("%s exists; name another config with -c, or overwrite it with --force", path)
		}
	}
	if sqlFile == n.File {
		return errors.New("-c names the config, such as logs.yaml; the .sql file is written beside it")
	}
	n.schemaFormats = n.useSchemas()
	likely, err := n.readNginx()
	if err != nil {
		return err
	}
	sample, err := n.sample(ctx)
	if err != nil {
		return err
	}
	found, err := n.detect(ctx, sample, likely)
	if err != nil {
		return err
	}
	written, p, err := n.load(found.Bolt, found.Doubts)
	if err != nil {
		return err
	}
	rows, letters, err := try(ctx, p, sample)
	if err != nil {
		return err
	}
	faults := sample.Faults(rows, letters)
	if rows.Len() == 0 && len(letters) > 0 {
		return fmt.Errorf("nothing was written, since %s", strings.Replace(faults[0], ", and will be kept as dead letters", "", 1))
	}
	if _, err := os.Stat(p.State); err == nil {
		faults = append(faults, fmt.Sprintf("%s exists, so what an earlier config has read will be skipped; `downspout state show` says what that is.", p.State))
	}
	statement, err := p.Definitions[starter.Sink].(*clickhouse.Sink).CreateStatement(rows.Schema())
	if err != nil {
		return err
	}
	faults = append(faults, starter.MissingStatus(rows, statement)...)
	if err := n.create(n.File, written.Text); err != nil {
		return err
	}
	if err := n.create(sqlFile, []byte("-- What the config's create: true runs. To change the table, edit this and run it yourself first.\n"+statement)); err != nil {
		return err
	}
	n.report(found, rows, append(found.Doubts, faults...))
	fmt.Fprintf(n.out, "\nWrote %s, and its table in %s. Next:\n", n.File, sqlFile)
	for _, name := range written.Variables {
		fmt.Fprintf(n.out, "  export %s=...   # what you gave here, which was kept out of the config\n", name)
	}
	fmt.Fprintf(n.out, "  downspout check -c %[1]s\n  downspout run -c %[1]s\n", starter.ShellWord(n.File))
	return nil
}

// readNginx takes the formats to try from the server's config. It returns those to use if there is no sample.
func (n *initializer) readNginx() (likely []string, err error) {
	if n.nginxConf == "" {
		return n.formats, nil
	}
	conf, err := starter.ReadNginx(n.nginxConf)
	if err != nil {
		return nil, fmt.Errorf("--nginx-conf: %w", err)
	}
	if len(n.Files)+len(n.Streams()) == 0 {
		if n.Files = conf.Logs; len(n.Files) == 0 {
			return nil, fmt.Errorf("%s names no access log that is here; name a log file, a --channel or a --topic", n.nginxConf)
		}
		fmt.Fprintf(n.out, "Logs: %s\n", strings.Join(n.Files, ", "))
	}
	named := len(n.formats) > 0
	for _, format := range conf.Formats {
		if i := slices.Index(n.formats, format.Name); named && i >= 0 {
			n.formats[i] = format.Text
		} else if !named {
			n.formats = append(n.formats, format.Text)
		}
		if format.Used {
			likely = append(likely, format.Text)
		}
	}
	if named || len(likely) == 0 {
		return n.formats, nil
	}
	return likely, nil
}

func (n *initializer) sample(ctx context.Context) (starter.Sample, error) {
	if len(n.Files)+len(n.Streams()) == 0 {
		return starter.Sample{}, errors.New("name a log file, a --channel, a --topic or a --syslog address, as in: downspout init /var/log/nginx/access.log")
	}
	anyFormat := append(slices.Clip(n.schemaFormats), "combined")[:1] // It plays no part yet.
	_, p, err := n.load(parse.Bolt{Format: anyFormat}, nil)
	if err != nil {
		return starter.Sample{}, err
	}
	spout, wait := p.Definitions[starter.Spout].(topology.Spout), n.wait
	if len(n.Files) > 0 {
		spout, wait = &file.Spout{Paths: n.Files}, max(wait, time.Minute)
	} else {
		fmt.Fprintf(n.stderr, "Listening to %s for up to %s.\n", strings.Join(n.Streams(), ", "), wait)
	}
	sample, err := starter.Take(ctx, spout, initSampleLines, wait, warnings(n.stderr))
	if n.Syslog != "" && len(n.Files) > 0 {
		sample.Messages = parse.WithoutSyslogHeaders(sample.Messages)
	}
	return sample, unwritten(p.Locate(err))
}

func (n *initializer) detect(ctx context.Context, sample starter.Sample, likely []string) (parse.Detection, error) {
	if n.schemaFormats != nil {
		return n.detectFields(ctx, sample)
	}
	found, ok, err := parse.Detect(sample.Messages, n.formats)
	switch {
	case err != nil:
		return found, fmt.Errorf("%s: %w", cmp.Or(n.nginxConf, "--format"), err)
	case ok:
		return found, nil
	case len(likely) > 0 && sample.First() == "":
		return parse.Detection{Bolt: parse.Bolt{Format: likely}, Doubts: []string{"The sample is empty, so the format has not been tried."}}, nil
	case len(likely) > 0: // Trying it says what is wrong with each line.
		return parse.Detection{Bolt: parse.Bolt{Format: likely}}, nil
	case len(found.Doubts) > 0:
		return found, errors.New(found.Doubts[0])
	case sample.First() == "":
		return found, errors.New("the sample is empty; name a file with some lines, listen for longer with --wait, or give the format with --nginx-conf or --format")
	}
	return found, fmt.Errorf("no known format fits the sample; give the server's own with --nginx-conf or --format\n  %s", sample.First())
}

// load writes a config in memory, and reads it as run would.
func (n *initializer) load(bolt parse.Bolt, doubts []string) (*starter.Config, *pipeline.Pipeline, error) {
	written, err := starter.Write(n.Choices, bolt, doubts)
	if err != nil {
		return nil, nil, err
	}
	p, err := n.registry.Load(pipeline.Source{File: n.File, Text: written.Text, Sets: written.Secrets})
	if err == nil {
		_, err = p.Plan()
	}
	if err != nil {
		return nil, nil, unwritten(err)
	}
	if _, ok := p.Definitions[starter.Sink].(*clickhouse.Sink); !ok {
		return nil, nil, errors.New("init writes a clickhouse sink; change its type in the file afterwards")
	}
	return written, p, nil
}

// unwritten takes the file and the line out of a mistake in a config that is not on disk yet.
func unwritten(err error) error {
	if mistake, ok := errors.AsType[*config.Error](err); ok {
		return &config.Error{Key: mistake.Key, Err: mistake.Err}
	}
	return err
}

// try runs the sample through a config, and returns what reaches its sink.
func try(ctx context.Context, p *pipeline.Pipeline, sample starter.Sample) (*tuple.Frame, []engine.DeadLetter, error) {
	nodes, err := p.Plan()
	if err != nil {
		return nil, nil, err
	}
	nodes = pipeline.Upstream(nodes, starter.Sink)
	source, sink := nodes[0], nodes[len(nodes)-1]
	recorder := &standin.Recorder{For: sink.Bolt}
	source.Spout, sink.Bolt = sample.Feeder(source.Spout), recorder
	letters, err := standin.Run(ctx, p.Rewire(nodes, 1), slog.New(slog.DiscardHandler)) // The report says what it would log.
	return recorder.Rows, letters, unwritten(p.Locate(err))
}

func (n *initializer) create(path string, text []byte) error {
	mode := os.O_EXCL
	if n.force {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Close())
}

func (n *initializer) report(found parse.Detection, rows *tuple.Frame, notes []string) {
	names := slices.Clone(found.Bolt.Format)
	for i, text := range names {
		if words := strings.Fields(text); len(words) > 1 && words[0] == "log_format" {
			names[i] = "log_format " + words[1]
		}
	}
	described := strings.Join(names, ", or ")
	for _, envelope := range slices.Backward(found.Bolt.Envelope) {
		described += ", in a " + envelope + " envelope"
	}
	fmt.Fprintf(n.out, "Format: %s\n", described)
	if rows.Len() > 0 {
		fmt.Fprintf(n.out, "Rows in the sample: %d. The first:\n  %s\n", rows.Len(), rows.Tuple(0).AppendJSON(nil))
	}
	for _, note := range notes {
		fmt.Fprintf(n.out, "\nNote: %s\n", note)
	}
}
