package pipeline

import (
	"time"

	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/service/internal/cluster"
)

// Settings are a config's top-level keys, besides the components.
type Settings struct {
	Name  string `option:"name" doc:"The pipeline's name, and so its consumer group. By default the first start makes one."`
	State string `option:"state" default:"./state" doc:"Where checkpoints, the spool and dead letters are kept: a directory or, for copies to share, file:///directory or s3://bucket/prefix."`
	sharing
	HTTP admin.Settings `option:"http" doc:"The dashboard, metrics, health checks and DRPC; none turns them off."`
	Log  LogSettings    `option:"log" doc:"The log, which goes to standard error."`
}

// sharing are the top-level keys for running several copies.
type sharing struct {
	Workers       int            `option:"workers" default:"1" doc:"The number of parts that copies with shared state split the work into, up to 256."`
	Local         string         `option:"local" default:"./local" doc:"With shared state: this copy's own directory, for its spool."`
	MemberTimeout time.Duration  `option:"member_timeout" default:"10s" doc:"With shared state: how long a copy may be silent before others take over. Kafka's defaults allow no less than 6s."`
	Kafka         *cluster.Kafka `option:"kafka" doc:"With shared state: the cluster where copies meet. By default, that of the first Kafka spout."`
}

type commonKeys struct {
	Type        string   `option:"type,required" doc:"The kind of component."`
	Parallelism int      `option:"parallelism" doc:"The number of tasks. The default suits the component and the machine."`
	Discard     []string `option:"discard" doc:"Its streams that are to be thrown away unread. The main one is called default."`
}

type spoutKeys struct {
	commonKeys
	Timeout    time.Duration `option:"message_timeout" doc:"For a spout with message ids: how long a tuple may take before it fails. 30s by default."`
	MaxPending int           `option:"max_pending" doc:"For a spout with message ids: the most tuples that a task may have unfinished."`
}

type boltKeys struct {
	commonKeys
	Input []input       `option:"input" doc:"What to read: a name, name.stream, {from, grouping, fields}, or a list of these."`
	Tick  time.Duration `option:"tick" doc:"For a bolt that takes ticks: their period."`
}

type input struct {
	From     string   `option:"from,required" doc:"A component, or component.stream."`
	Grouping string   `option:"grouping" doc:"Which task gets each tuple: local_or_shuffle, shuffle, fields, partial_key, all, global, none or direct."`
	Fields   []string `option:"fields" doc:"The key of a fields or partial_key grouping."`
}

// UnmarshalText reads the short form, a name.
func (in *input) UnmarshalText(text []byte) error {
	in.From = string(text)
	return nil
}

// deadLetters is the input that stands for the stream of dead letters.
const deadLetters = "dead_letters"

var sections = []string{"spouts", "bolts", "sinks"}
