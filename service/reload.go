package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/config"
	"github.com/downspout-go/downspout/option"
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
func (p *pipeline) watch(ctx context.Context) <-chan bool {
	info, err := os.Stat(p.source.file)
	if p.options.Drain || p.options.DryRun || p.options.ReplayOnly || p.readsStandardInput() || err != nil || !info.Mode().IsRegular() {
		return nil
	}
	reloads, hangups := make(chan bool), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hangups)
		seen, offered, polls := p.source.text, p.source.text, time.Tick(watchInterval)
		for {
			var forced bool
			select {
			case <-hangups:
				forced = true
			case <-polls:
			case <-ctx.Done():
				return
			}
			text, err := os.ReadFile(p.source.file)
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

func (p *pipeline) readsStandardInput() bool {
	for _, definition := range p.definitions {
		if files, ok := definition.(*file.Spout); ok && slices.Contains(files.Paths, "-") {
			return true
		}
	}
	return false
}

// reload moves to the config file as it is now. It returns an error only if the service cannot go on.
func (v *supervisor) reload(ctx context.Context, forced bool) error {
	old, source := v.pipeline, v.pipeline.source
	source.text = nil
	next, err := v.service.load(source)
	if err == nil {
		_, err = v.service.check(ctx, next.source, true)
	}
	if err != nil {
		v.refuse(err)
		return nil
	}
	changed := old.config.Differences(next.config)
	if i := slices.IndexFunc(changed, needsNewProcess); i >= 0 {
		v.refuse(next.config.Locate(changed[i], errors.New("cannot change while the service runs; restart it")))
		return nil
	}
	// A SIGHUP that finds nothing changed still reopens everything, which rereads certificates and lookup files.
	if len(changed) == 0 && !forced || len(changed) > 0 && v.retune(next, changed) {
		old.config, old.source = next.config, next.source
		return nil
	}
	if err := v.vet(ctx, next.source, changed); err != nil {
		v.refuse(err)
		return nil
	}
	v.log.Info("reloading from a checkpoint", "changed", changed)
	v.engine.Suspend()
	if err := v.retire(<-v.ended); err != nil && v.previous == nil {
		return err
	}
	if v.previous == nil {
		v.previous = &old.source
	}
	v.admin.Reloaded(true)
	return v.start(ctx, next)
}

func needsNewProcess(path string) bool {
	key, _, _ := strings.Cut(path, ".")
	return key == "state" || key == "http" || key == "log"
}

func (v *supervisor) refuse(why error) {
	v.log.Error("the new config is refused, and the old one goes on running", "error", why)
	v.admin.Reloaded(false)
}

// vet checks a new config against its servers while the old one still runs. That the server of an
// unchanged component is down is no fault of the new config's.
func (v *supervisor) vet(ctx context.Context, source configSource, changed []string) error {
	ctx, cancel := context.WithTimeout(ctx, vetTimeout)
	defer cancel()
	isNew := func(fault error) bool {
		var located *config.Error
		if !errors.As(fault, &located) {
			return true
		}
		return slices.ContainsFunc(changed, func(path string) bool { return componentPath(path) == componentPath(located.Key) })
	}
	findings, err := v.service.check(ctx, source, false)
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
func (v *supervisor) retune(next *pipeline, changed []string) bool {
	select {
	case <-v.engine.Running():
	default:
		return false
	}
	retuned := map[string]batching.Limits{}
	for _, path := range changed {
		keys := strings.Split(path, ".")
		if len(keys) < 3 || keys[2] != "batch" {
			return false
		}
		limits, found := batchLimits(next.definitions[keys[1]])
		if !found {
			return false
		}
		retuned[keys[1]] = limits
	}
	for name, limits := range retuned {
		v.engine.Visit(name, func(executor topology.Executor) {
			if err := batching.Retune(executor, limits); err != nil {
				v.log.Error("the batch settings cannot change in place; send SIGHUP to apply them", "component", name, "error", err)
			}
		})
	}
	v.log.Info("applied the new batch settings in place", "changed", changed)
	v.admin.Reloaded(true)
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

// rollBack returns to the last config that ran, after a new one has failed to start.
func (v *supervisor) rollBack(ctx context.Context, why error) error {
	v.refuse(why)
	p, err := v.service.load(*v.previous)
	if v.previous = nil; err != nil {
		return fmt.Errorf("going back to the old config: %w", err)
	}
	return v.start(ctx, p)
}
