package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/disk"
)

// identityFaults are an operator's ordinary doings, after each of which the pipeline must still be itself.
var identityFaults = []Fault{
	{"state-deleted", 1, steps(catchUp, logs(stateIsBack, deleteState), catchUp)},
	{"state-deleted-and-kill", 1, steps(catchUp, logs(stateIsBack, deleteState), catchUp, kill, restart)},
	{"config-renamed", 1, steps(catchUp, terminate, renameConfig, restart)},
	{"config-saved-in-two-writes", 1, steps(catchUp, saveInTwoWrites)},
	{"strangers-on-the-topic", 1, runStrangers},
	{"strangers-with-shared-state", 1, inNeighbourhood(aChannel, true, besideAStranger)},
	{"cloned-with-its-state", 1, inNeighbourhood(aList, false, cloneWithState)},
	{"cloned-with-its-local", 1, inNeighbourhood(aChannel, true, cloneWithLocal)},
	{"dry-run-and-tune", 1, steps(catchUp, dryRunAndTune)},
}

// dryRunAndTune uses the running service's config and state. Neither may warn of lost state, or lack rows to try.
func dryRunAndTune(ctx context.Context, s *stage) error {
	for _, command := range []string{"run --dry-run --drain", "tune --sink=warehouse --each=100ms --wait=5s --sizes=1000 --intervals=200ms"} {
		output, err := s.service.Command(command).CombinedOutput()
		if err != nil || bytes.Contains(output, []byte("level=WARN")) {
			return errors.Join(fmt.Errorf("%s says:\n%s", command, output[max(0, len(output)-3000):]), err)
		}
	}
	return s.catchUp(ctx)
}

// stateIsBack is logged once the files are written again. An attempt that fails logs a line that starts alike.
const stateIsBack = "the state was deleted while Downspout ran, and has been written again"

func deleteState(ctx context.Context, s *stage) error {
	// It fails if Downspout writes a file into a folder that is being removed.
	return s.run.Await(ctx, pollInterval, func() error { return os.RemoveAll(filepath.Join(s.Dir, "state")) })
}

// renameConfig also takes the name out of it, so that only the state knows the consumer group.
func renameConfig(_ context.Context, s *stage) error {
	if err := s.service.Edit(func(config rig.Options) { delete(config, "name") }); err != nil {
		return err
	}
	old := s.service.Config
	s.service.Config = filepath.Join(s.Dir, fmt.Sprintf("renamed-%d.yaml", len(s.timeline)))
	return os.Rename(old, s.service.Config)
}

// saveInTwoWrites leaves a valid config without one of the sinks for as long as it takes some rows to arrive.
func saveInTwoWrites(ctx context.Context, s *stage) error {
	whole, err := os.ReadFile(s.service.Config)
	if err != nil {
		return err
	}
	firstWrite := func(context.Context, *stage) error {
		return s.service.Edit(func(config rig.Options) {
			delete(config["sinks"].(rig.Options), "copies")
			delete(config["bolts"].(rig.Options), "unique")
		})
	}
	if err := steps(logs("sinks.copies is gone", firstWrite), catchUp)(ctx, s); err != nil {
		return err
	}
	return disk.WriteFile(disk.OS, s.service.Config, whole)
}

// runStrangers has two unrelated pipelines, each in a downspout.yaml with no name, read the topic. Each must get all.
func runStrangers(ctx context.Context, s *stage) error {
	config, err := yaml.Marshal(rig.Options{
		"spouts": rig.Options{"backbone": s.kafkaFlow.topic.Spout()},
		"sinks":  rig.Options{"out": rig.Options{"type": "jsonl", "input": "backbone", "fields": "_offset", "path": "out.jsonl"}},
	})
	if err != nil {
		return err
	}
	for range 2 {
		if err := runStranger(ctx, s, config); err != nil {
			return err
		}
	}
	return nil
}

func runStranger(ctx context.Context, s *stage, config []byte) error {
	stranger, err := s.newNeighbour("stranger-", config)
	if err != nil {
		return err
	}
	published := s.kafkaFlow.published()
	run, err := stranger.Start("--drain")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	if err := run.Wait(ctx); err != nil {
		return err
	}
	rows, err := os.ReadFile(filepath.Join(stranger.Dir, "out.jsonl"))
	if got := bytes.Count(rows, []byte("\n")); err == nil && got < published {
		err = stranger.Explain(fmt.Errorf("an unrelated pipeline got %d of the topic's %d messages", got, published))
	}
	return err
}
