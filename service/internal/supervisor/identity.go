package supervisor

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/service/internal/pipeline"
)

// identify makes the pipeline who its state says it is, and tells a new state who that is.
func (v *supervisor) identify(ctx context.Context) error {
	p := v.pipeline
	kept, err := p.KeptIdentity(ctx)
	if err != nil {
		return err
	}
	p.Identify(kept)
	if advice := p.NameAdvice(); advice != "" {
		v.log.Warn(advice)
	}
	v.kept = kept
	return v.keepIdentity(ctx, p.Identity)
}

// confirmIdentity keeps the identity for good, now that the config is seen to run.
func (v *supervisor) confirmIdentity(ctx context.Context) {
	p := v.pipeline
	if p.Options.DryRun {
		return
	}
	p.Identity.Trial = false
	v.kept, _ = p.KeptIdentity(ctx) // The state may have been deleted since it was read.
	if err := v.keepIdentity(ctx, p.Identity); err != nil && ctx.Err() == nil {
		v.log.Warn("the pipeline's name could not be saved; the next start tries again", "error", err)
	}
}

func (v *supervisor) keepIdentity(ctx context.Context, id pipeline.Identity) error {
	if id != v.kept {
		if err := v.pipeline.Keep(ctx, id); err != nil {
			return err
		}
		v.kept = id
	}
	if v.pipeline.IsShared() && id != v.lastIdentity() {
		text, _ := json.Marshal(id)                             // It has nothing that can fail.
		_ = disk.WriteFile(disk.OS, v.lastIdentityPath(), text) // It is only a hint.
	}
	return nil
}

// lastIdentity returns the identity under which this copy last ran on shared state, or the zero one.
func (v *supervisor) lastIdentity() (id pipeline.Identity) {
	if text, err := os.ReadFile(v.lastIdentityPath()); err == nil {
		_ = json.Unmarshal(text, &id)
	}
	return id
}

func (v *supervisor) lastIdentityPath() string { return filepath.Join(v.local, "identity") }
