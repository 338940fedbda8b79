package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topology"
)

const (
	// watchInterval is how often the file is read. Polling survives editors that replace it.
	watchInterval = 500 * time.Millisecond
	// vetTimeout bounds asking servers about a new config.
	vetTimeout = 5 * time.Second
)

// watch yields false when the config file has changed, and true on SIGHUP. Runs that could not go on from
// a checkpoint, or whose end was fixed at their start, are not reloaded.
func watch(ctx context.Context, p *pipeline.Pipeline) <-chan bool {
	source := p.Source // A copy: the pipeline's is the supervisor's to change.
	info, err := os.Stat(source.File)
	if p.Options.Drain || p.Options.DryRun || p.Options.ReplayOnly || readsStandardInput(p) || err != nil || !info.Mode().IsRegular() {
		return nil
	}
	reloads, hangups := make(chan bool), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hangups)
		seen, offered, polls := source.Text, source.Text, time.Tick(watchInterval)
		for {
			var forced bool
			select {
			case <-hangups:
				forced = true
			case <-polls:
			case <-ctx.Done():
				return
			}
			text, err := os.ReadFile(source.File)
			// A file that is still being written differs from one poll to the next.
			settled := err == nil && bytes.Equal(text, seen)
			if seen = text; forced || settled && !bytes.Equal(text, offered) {
				select {
				case reloads <- forced:
					offered = text
				case <-ctx.Done():
				}
			}
		}
	}()
	return reloads
}

func readsStandardInput(p *pipeline.Pipeline) bool {
	for _, definition := range p.Definitions {
		if files, ok := definition.(*file.Spout); ok && slices.Contains(files.Paths, "-") {
			return true
		}
	}
	return false
}

// reload moves to the config file as it is now, if it can be run.
func (v *supervisor) reload(ctx context.Context, forced bool) {
	if err := v.tryReload(ctx, forced); err != nil {
		v.refuse(err)
	} else {
		v.admin.Reloaded(true)
	}
}

func (v *supervisor) tryReload(ctx context.Context, forced bool) error {
	old, source := v.pipeline, v.pipeline.Source
	source.Text = nil
	next, err := v.pipeline.Registry.Load(source)
	if err != nil {
		return err
	}
	if _, err = v.pipeline.Registry.Check(ctx, next.Source, true); err != nil {
		return err
	}
	changed := old.Config.Differences(next.Config)
	if i := slices.IndexFunc(changed, func(path string) bool { return needsNewProcess(old, path) }); i >= 0 {
		return next.Config.Locate(changed[i], errors.New("cannot change while the service runs; restart it"))
	}
	if path := old.MovedGroup(next); path != "" {
		return next.Config.Locate(path, errors.New("this changes where the copies meet, or how they connect there, so all of them need a restart"))
	}
	// A SIGHUP that finds nothing changed still reopens everything, which rereads certificates and lookup files.
	if len(changed) == 0 && !forced || len(changed) > 0 && v.retune(next, changed) {
		old.Config, old.Source = next.Config, next.Source
		return nil
	}
	if err := v.vet(ctx, next.Source, changed); err != nil {
		return err
	}
	if next.IsShared() {
		exchanges, err := v.pipeline.Registry.NeedsExchange(ctx, next)
		if err != nil {
			return err
		}
		v.exchanges = v.exchanges || exchanges
	}
	v.log.Info("reloading from a checkpoint", "changed", changed)
	v.pipeline, v.previous = next, cmp.Or(v.previous, old)
	for index, w := range v.workers {
		if w.engine == nil && next.IsShared() {
			err = errors.Join(err, v.standBy(index))
		}
	}
	if err != nil {
		v.log.Error("a standby could not listen under the new config", "error", err)
	}
	return nil
}

func needsNewProcess(p *pipeline.Pipeline, path string) bool {
	key, _, _ := strings.Cut(path, ".")
	return slices.Contains([]string{"state", "http", "log", "workers", "local", "member_timeout", "kafka"}, key) || key == "name" && p.IsShared()
}

func (v *supervisor) refuse(why error) {
	v.log.Error("the new config is refused, and the old one goes on running", "error", why)
	v.admin.Reloaded(false)
}

// vet checks a new config against its servers while the old one still runs. That the server of an
// unchanged component is down is no fault of the new config's.
func (v *supervisor) vet(ctx context.Context, source pipeline.Source, changed []string) error {
	ctx, cancel := context.WithTimeout(ctx, vetTimeout)
	defer cancel()
	isNew := func(fault error) bool {
		var located *config.Error
		if !errors.As(fault, &located) {
			return true
		}
		return slices.ContainsFunc(changed, func(path string) bool { return componentPath(path) == componentPath(located.Key) })
	}
	findings, err := v.pipeline.Registry.Check(ctx, source, false)
	if err != nil && (isNew(err) || !topology.IsTemporary(err) && ctx.Err() == nil) {
		return err
	}
	for _, finding := range findings {
		if finding.Err != nil && isNew(finding.Err) {
			return finding.Err
		}
	}
	return nil
}

// componentPath cuts a path such as sinks.warehouse.url after the component's name.
func componentPath(path string) string {
	keys := strings.SplitN(path, ".", 3)
	return strings.Join(keys[:min(2, len(keys))], ".")
}

// retune applies changes in place, if they are all to sinks' batch limits.
func (v *supervisor) retune(next *pipeline.Pipeline, changed []string) bool {
	if slices.ContainsFunc(v.workers, func(w *worker) bool { return w.engine != nil && (!w.running || w.pipeline != v.pipeline) }) {
		return false
	}
	retuned := map[string]batching.Limits{}
	for _, path := range changed {
		keys := strings.Split(path, ".")
		if len(keys) < 3 || keys[2] != "batch" {
			return false
		}
		limits, found := batchLimits(next.Definitions[keys[1]])
		if !found {
			return false
		}
		retuned[keys[1]] = limits
	}
	for name, limits := range retuned {
		retune := func(executor topology.Executor) {
			err := errors.New("the sink's executor is not a batching.Executor")
			if batcher, batches := executor.(batching.Executor); batches {
				err = batcher.Retune(limits)
			}
			if err != nil {
				v.log.Error("the batch settings cannot change in place; send SIGHUP to apply them", "component", name, "error", err)
			}
		}
		for _, e := range v.engines() {
			e.Visit(name, retune)
		}
	}
	v.log.Info("applied the new batch settings in place", "changed", changed)
	return true
}

func batchLimits(definition any) (limits batching.Limits, found bool) {
	if value := reflect.Indirect(reflect.ValueOf(definition)); value.Kind() == reflect.Struct {
		for _, spec := range option.Specs(value.Type()) {
			if spec.Key == "batch" {
				limits, found = value.FieldByIndex(spec.Index).Interface().(batching.Limits)
			}
		}
	}
	return limits, found
}
