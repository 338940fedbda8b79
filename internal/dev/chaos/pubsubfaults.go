package chaos

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// runSecondSubscriber runs a copy with a state and a name of its own, on the same channel and tables, until it stands by.
func runSecondSubscriber(ctx context.Context, s *stage) error {
	text, err := os.ReadFile(s.service.Config)
	if err != nil {
		return err
	}
	var config struct {
		Spouts map[string]rig.Options
		Rest   rig.Options `yaml:",inline"`
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return err
	}
	for name, spout := range config.Spouts {
		if spout["type"] == "kafka" { // A silent channel takes its place, so that Pub/Sub alone is tried.
			config.Spouts[name] = rig.Options{"type": "redis_pubsub", "url": s.redisLink.Addr, "channels": []string{name}}
		}
	}
	if text, err = yaml.Marshal(config); err != nil {
		return err
	}
	second, err := s.newNeighbour("copy-", text)
	if err != nil {
		return err
	}
	run, err := second.Start(rig.Set("name=second")...)
	if err != nil {
		return err
	}
	defer run.Kill()
	if err := awaitLogged(ctx, run, second, 0, "standing by"); err != nil {
		return err
	}
	return errors.Join(s.linger(ctx, time.Second), run.Stop(ctx))
}

// deleteSpool excuses nothing: the running process still has the files open.
func deleteSpool(ctx context.Context, s *stage) error {
	logged := len(s.service.Log())
	if err := os.RemoveAll(filepath.Join(s.service.Dir, "state", "components", "edge")); err != nil {
		return err
	}
	return awaitLogged(ctx, s.run, s.service, logged, "the spool's files were deleted")
}
