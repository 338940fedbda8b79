package supervisor

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/optionspec"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/topology"
)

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
		for _, spec := range optionspec.Of(value.Type()) {
			if spec.Key == "batch" {
				limits, found = value.FieldByIndex(spec.Index).Interface().(batching.Limits)
			}
		}
	}
	return limits, found
}
