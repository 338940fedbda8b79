package chaos

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

var nameSetting = regexp.MustCompile(`(?m)^name: (\S+)`)

// runSecondSubscriber runs a copy with a state of its own, on the same channel and table, until it stands by.
func runSecondSubscriber(ctx context.Context, s *stage) error {
	config, err := os.ReadFile(s.service.Config)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(s.Dir, "copy-")
	if err != nil {
		return err
	}
	second, err := rig.NewService(s.Binary, dir, rig.Pipeline{
		Spouts:     map[string]rig.Options{"edge": rig.Channel(s.redisLink.Addr).Spout()},
		Format:     workload.Text.Format,
		ClickHouse: "clickhouse://" + s.dbLink.Addr + "/default",
	})
	if err != nil {
		return err
	}
	run, err := second.Start(rig.Set("name=" + string(nameSetting.FindSubmatch(config)[1]))...)
	if err != nil {
		return err
	}
	defer run.Kill()
	if err := awaitLogged(ctx, run, second, 0, "standing by"); err != nil {
		return err
	}
	return errors.Join(s.linger(ctx, time.Second), run.Stop(ctx))
}

// deleteSpool excuses nothing: the running process still has its newest file open, and has read the others.
func deleteSpool(ctx context.Context, s *stage) error {
	logged := len(s.service.Log())
	if err := os.RemoveAll(filepath.Join(s.service.Dir, "state", "components", "edge")); err != nil {
		return err
	}
	return awaitLogged(ctx, s.run, s.service, logged, "the spool's files were deleted")
}

// awaitLogged waits for a service's log to gain text after its first from bytes.
func awaitLogged(ctx context.Context, run *rig.Process, service *rig.Service, from int, text string) error {
	return run.Await(ctx, pollInterval, func() error {
		if !strings.Contains(service.Log()[from:], text) {
			return errors.New("the log lacks: " + text)
		}
		return nil
	})
}
