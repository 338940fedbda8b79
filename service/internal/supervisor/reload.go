package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/topology"
)

// vetTimeout bounds asking servers about a new config.
const vetTimeout = 5 * time.Second

// A change is a new config that has been read, and may replace the one that runs.
type change struct {
	old, next *pipeline.Pipeline
	paths     []string // of the values that differ
	forced    bool     // a SIGHUP asked for it
}

// reload moves to the config file as it is now, if it can be run.
func (v *supervisor) reload(ctx context.Context, forced bool) {
	c, err := readChange(ctx, v.pipeline, forced)
	if err != nil {
		v.refuse(err)
		return
	}
	// A SIGHUP that finds nothing changed still reopens everything, which rereads certificates and lookup files.
	if len(c.paths) == 0 && !forced || len(c.paths) > 0 && v.retune(c.next, c.paths) {
		v.pipeline.Config = c.next.Config
		v.pipeline.Source = c.next.Source
		v.admin.Reloaded(nil)
		return
	}
	if err := c.checkWhole(); err != nil {
		v.refuse(err)
		return
	}
	// Servers may be slow to answer, and workers must go on being handed over meanwhile.
	v.vetting = true
	go func() {
		exchanges, err := c.vet(ctx)
		v.post(ctx, func() {
			v.vetting = false
			if err != nil {
				v.refuse(err)
				return
			}
			v.exchanges = v.exchanges || exchanges
			v.apply(c)
		})
	}()
}

// readChange reads the config file, and refuses what can be refused without asking a server.
func readChange(ctx context.Context, old *pipeline.Pipeline, forced bool) (*change, error) {
	next, err := old.Registry.Load(pipeline.Source{File: old.Source.File, Sets: old.Source.Sets})
	if err != nil {
		return nil, err
	}
	// The copies have met under this identity, and the spouts have used it, even if no worker has run here.
	inUse := old.Identity
	inUse.Trial = false
	next.Identify(inUse)
	if _, err = next.Check(ctx, true); err != nil {
		return nil, err
	}
	c := &change{old: old, next: next, paths: old.Config.Differences(next.Config), forced: forced}
	if i := slices.IndexFunc(c.paths, c.needsNewProcess); i >= 0 {
		return nil, next.Config.Locate(c.paths[i], errors.New("cannot change while the service runs; restart it"))
	}
	if path := old.MovedGroup(next); path != "" {
		return nil, next.Config.Locate(path,
			errors.New("this changes where the copies meet, or how they connect there, so all of them need a restart"))
	}
	return c, nil
}

func (c *change) needsNewProcess(path string) bool {
	key, _, _ := strings.Cut(path, ".")
	if key == "name" {
		return c.old.IsShared() && c.old.Name != c.next.Name
	}
	return slices.Contains([]string{"state", "http", "log", "workers", "local", "member_timeout", "kafka"}, key)
}

// checkWhole refuses a file that may be only partly written, unless a SIGHUP vouches for it. Such a file can be
// valid, and no wait makes sure that the rest is not coming. A component that another one read cannot go missing
// in this way, since the input that names it would be a mistake.
func (c *change) checkWhole() error {
	const advice = "the file may be only partly written; if this is meant, send SIGHUP or restart"
	if c.forced {
		return nil
	}
	for _, component := range c.old.Components {
		if c.next.Paths[component.Name] == "" && !c.old.IsRead(component.Name) {
			return fmt.Errorf("%s is gone, and %s", c.old.Paths[component.Name], advice)
		}
	}
	if was, is := c.old.Source.Text, c.next.Source.Text; len(is) < len(was) && bytes.HasPrefix(was, is) {
		return fmt.Errorf("the config has lost its end, and %s", advice)
	}
	return nil
}

// vet checks a new config against its servers while the old one still runs, and reports whether its workers
// need an exchange. That the server of an unchanged component is down is no fault of the new config's.
func (c *change) vet(ctx context.Context) (exchanges bool, err error) {
	checking, cancel := context.WithTimeout(ctx, vetTimeout)
	defer cancel()
	findings, err := c.next.Check(checking, false)
	if err != nil && (c.caused(err) || !topology.IsTemporary(err) && checking.Err() == nil) {
		return false, err
	}
	for _, finding := range findings {
		if finding.Err != nil && c.caused(finding.Err) {
			return false, finding.Err
		}
	}
	if !c.next.IsShared() {
		return false, nil
	}
	return c.next.NeedsExchange(ctx)
}

// caused reports whether a fault may be the change's doing.
func (c *change) caused(fault error) bool {
	located, isLocated := errors.AsType[*config.Error](fault)
	return !isLocated || slices.ContainsFunc(c.paths, func(path string) bool {
		return componentPath(path) == componentPath(located.Key)
	})
}

// componentPath cuts a path such as sinks.warehouse.url after the component's name.
func componentPath(path string) string {
	keys := strings.SplitN(path, ".", 3)
	return strings.Join(keys[:min(2, len(keys))], ".")
}

// apply makes the new config the one to run. The running workers follow when they are next reconciled.
func (v *supervisor) apply(c *change) {
	v.log.Info("reloading from a checkpoint", "changed", c.paths)
	if advice := c.next.NameAdvice(); advice != "" {
		v.log.Warn(advice)
	}
	v.previous = cmp.Or(v.previous, v.pipeline)
	v.pipeline = c.next
	v.admin.Reloaded(nil)
	if !v.pipeline.IsShared() {
		return
	}
	if err := v.standByAll(); err != nil {
		v.log.Error("a standby could not listen under the new config", "error", err)
	}
}

func (v *supervisor) refuse(why error) {
	v.log.Error("the new config is refused, and the old one goes on running", "error", why)
	v.admin.Reloaded(why)
}
