// Package multilang runs a child process that speaks Storm's multilang protocol: JSON messages on its
// standard input and output, each followed by the line "end".
package multilang

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Program is what the shell spout and the shell bolt have in common.
type Program struct {
	Command []string      `option:"command,required" doc:"The program and its arguments, such as [python3, split.py]. No shell reads them."`
	Dir     string        `option:"dir" doc:"The directory to run it in."`
	Emits   []string      `option:"emits" doc:"The fields of its main stream, in order, as word for a string or count:int. The type json takes any value."`
	Streams []Stream      `option:"streams" doc:"Its other streams."`
	Conf    []string      `option:"conf" doc:"Storm's conf, as key=value. A value that is not JSON is passed as a string."`
	Timeout time.Duration `option:"timeout" default:"30s" doc:"How long it may stay silent when an answer is due, before it is restarted."`
}

// A Stream is one of a program's named streams.
type Stream struct {
	Name   string   `option:"name,required" doc:"The stream's name."`
	Emits  []string `option:"emits,required" doc:"Its fields."`
	Direct bool     `option:"direct" doc:"Each of its tuples names the task that gets it."`
}

// streams returns what the program emits.
func (p *Program) streams() (streams topology.Streams, err error) {
	streams = topology.Streams{Named: map[string][]tuple.Field{}, Direct: map[string][]tuple.Field{}}
	if streams.Emits, err = parseFields("emits", p.Emits); err != nil {
		return streams, err
	}
	for i, stream := range p.Streams {
		kind := streams.Named
		if stream.Direct {
			kind = streams.Direct
		}
		if kind[stream.Name], err = parseFields("streams."+strconv.Itoa(i)+".emits", stream.Emits); err != nil {
			break
		}
	}
	return streams, err
}

func parseFields(key string, specs []string) (fields []tuple.Field, err error) {
	for _, spec := range specs {
		field, err := topology.ParseField(spec)
		if err != nil {
			return nil, option.Under(key, err)
		}
		fields = append(fields, field)
	}
	return fields, nil
}

// Declare checks a program's options, and declares its streams.
func Declare(p *Program, d *topology.Declaration) error {
	for _, entry := range p.Conf {
		if !strings.Contains(entry, "=") {
			return option.Errorf("conf", "write each entry as key=value")
		}
	}
	streams, err := p.streams()
	streams.DeclareIn(d)
	return err
}

// Writer returns the writer of a declared program's streams.
func Writer(p *Program) (w rows.Writer) {
	streams, _ := p.streams()
	for name, fields := range streams.All() {
		w.Declare(name, fields, streams.IsDirect(name))
	}
	return w
}

// Find checks that the program exists, and returns a line that says where.
func Find(p *Program) ([]string, error) {
	if info, err := os.Stat(p.Dir); p.Dir != "" && (err != nil || !info.IsDir()) {
		return nil, option.Errorf("dir", "there is no directory %q", p.Dir)
	}
	name := p.Command[0]
	if filepath.Base(name) != name && !filepath.IsAbs(name) && p.Dir != "" {
		name = p.Dir + string(filepath.Separator) + name
	}
	path, err := exec.LookPath(name)
	switch {
	case err == nil:
		return []string{"runs " + path}, nil
	case len(p.Command) == 1 && strings.Contains(name, " "):
		return nil, option.Errorf("command", "no program has this whole text as its name; write a list, such as [python3, split.py]")
	}
	return nil, option.Under("command", err)
}

func (p *Program) conf(task *topology.Task) map[string]any {
	conf := map[string]any{"topology.name": task.Topology}
	if task.TickPeriod > 0 {
		conf["topology.tick.tuple.freq.secs"] = task.TickPeriod.Seconds()
	}
	for _, entry := range p.Conf {
		key, value, _ := strings.Cut(entry, "=")
		if conf[key] = value; json.Valid([]byte(value)) {
			conf[key] = json.RawMessage(value)
		}
	}
	return conf
}
