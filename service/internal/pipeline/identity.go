package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/place"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

const (
	identityVersion = 1

	// unnamed starts the name of a pipeline whose config gives none.
	unnamed = "downspout"
)

// An Identity is who a pipeline is. It is kept in the state as JSON, so that it outlasts changes to the config.
type Identity struct {
	Version int `json:"version"`
	// Name is the topology's name, and so the default consumer group.
	Name string `json:"name"`
	// Meeting names the lease and the markers of the copies that share the state.
	Meeting string `json:"meeting,omitempty"`
	// Trial says that no start has succeeded yet. The config may still have a mistake, such as a misspelt
	// table, so the next start makes the Identity anew.
	Trial bool `json:"trial,omitempty"`
}

// Identify sets the pipeline's name and identity, from its config and from what the state has kept.
// It takes effect in the topologies that Fresh makes.
func (p *Pipeline) Identify(kept Identity) {
	id := kept
	switch isNew := kept.Trial || kept.Name == ""; {
	case p.givenName != "" && (isNew || p.givenName != kept.Name):
		id = Identity{Name: p.givenName, Trial: isNew}
	case isNew:
		id = Identity{Name: p.derivedName(), Trial: true}
	}
	id.Version = identityVersion
	// The name is left out of the identity: two that write the same messages to one place are copies under any names.
	if p.hasSharedState() {
		// Pipelines that fill one table from different channels must not stand by for each other.
		id.Meeting = cmp.Or(id.Meeting, p.derivedName())
		p.Options.Identity = id.Meeting
	} else {
		p.Options.Identity = place.Digest(p.destinations())
	}
	p.Identity = id
	p.Name = id.Name
}

func (p *Pipeline) derivedName() string {
	return unnamed + "-" + place.Digest(append(p.sources(), p.destinations()...))
}

// sources returns the topics, channels, streams and lists that the spouts read.
func (p *Pipeline) sources() (sources []string) {
	for _, spout := range p.Config.Keys("spouts") {
		for _, key := range []string{"topics", "topic_pattern", "channels", "patterns", "streams", "lists"} {
			for _, value := range p.Config.Decoded(p.Paths[spout] + "." + key) {
				sources = append(sources, key+" "+value)
			}
		}
	}
	return sources
}

// destinations returns where the sinks write. A sink that cannot say is known by its type and name, and by the
// name that the config gives the pipeline.
func (p *Pipeline) destinations() (destinations []string) {
	for _, c := range p.Components {
		_ = option.Complete(p.Definitions[c.Name]) // It fills in the defaults. The engine reports any mistake.
		if sink, isDestined := p.Definitions[c.Name].(topology.Destined); isDestined && sink.Destination() != "" {
			destinations = append(destinations, sink.Destination())
		} else if c.Role == "sink" {
			destinations = append(destinations, p.givenName+" "+c.Type+" "+c.Name)
		}
	}
	if p.hasSharedState() {
		// Copies on different machines must agree, so only the name can tell whose localhost is meant.
		return place.On(p.givenName, destinations)
	}
	return place.FromHere(destinations)
}

// NameAdvice returns a line for the operator if only the state knows the pipeline's name, and otherwise "".
func (p *Pipeline) NameAdvice() string {
	if p.givenName != "" || p.Name == p.derivedName() || len(p.sources()) == 0 {
		return ""
	}
	return fmt.Sprintf("only the state knows this pipeline's name; add the line `name: %s` to the config, "+
		"so that a copy with another state, or a start after the state is lost, finds its consumer group", p.Name)
}

// KeptIdentity reads the Identity in the state. That of a new state is the zero one.
func (p *Pipeline) KeptIdentity(ctx context.Context) (Identity, error) {
	blobs, err := checkpoint.Open(ctx, disk.OS, p.State)
	if err != nil {
		return Identity{}, p.inState(err)
	}
	// In this order, since another copy writes its identity before it uses the state.
	older, err := p.olderIdentity(blobs)
	if err != nil {
		return Identity{}, p.inState(err)
	}
	text, err := blobs.Get(checkpoint.IdentityName, 0, checkpoint.Whole)
	if errors.Is(err, fs.ErrNotExist) {
		return older, nil
	}
	if err != nil {
		return Identity{}, p.inState(err)
	}
	var kept Identity
	if json.Unmarshal(text, &kept) != nil || kept.Version != identityVersion {
		return Identity{}, p.inState(errors.New("the file identity is damaged, or a newer release's; " +
			"restore it, or delete it and set name to the one in the log of the last run"))
	}
	return kept, nil
}

// olderIdentity returns who a pipeline is if its state has been used and keeps no Identity. The first release
// kept none, and went by the name of the config file.
func (p *Pipeline) olderIdentity(blobs checkpoint.Blobs) (Identity, error) {
	stores, shared, err := checkpoint.Stores(blobs)
	if err != nil {
		return Identity{}, err
	}
	file := filepath.Base(p.Source.File)
	name := cmp.Or(p.givenName, strings.TrimSuffix(file, filepath.Ext(file)))
	if shared {
		return Identity{Name: name, Meeting: name}, nil
	}
	if manifest, _, err := stores[0].Load(); err != nil || manifest.ID == 0 {
		return Identity{}, err
	}
	return Identity{Name: name}, nil
}

// Keep writes an Identity to the pipeline's state.
func (p *Pipeline) Keep(ctx context.Context, id Identity) error {
	blobs, err := checkpoint.Open(ctx, disk.OS, p.State)
	if err != nil {
		return p.inState(err)
	}
	text, _ := json.Marshal(id) // It has nothing that can fail.
	return p.inState(blobs.Put(checkpoint.IdentityName, checkpoint.Parts(text, []byte("\n"))))
}

// Recall identifies the pipeline by its state, and changes nothing there.
func (p *Pipeline) Recall(ctx context.Context) error {
	kept, err := p.KeptIdentity(ctx)
	p.Identify(kept)
	return err
}

// inState places an error of the state's store in the config.
func (p *Pipeline) inState(err error) error {
	if err == nil {
		return nil
	}
	return p.Locate(option.Errorf("state", "%s: %w", p.State, err))
}
