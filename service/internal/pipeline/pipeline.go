// Package pipeline turns a config into a topology, and places the engine's errors back in the config.
package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/topology"
)

// A Pipeline is a config that has been turned into a topology.
type Pipeline struct {
	Settings
	Registry    *Registry
	Options     engine.Options
	Topology    *topology.Topology
	Config      *config.Config
	Source      Source
	Paths       map[string]string // of each component in the config
	Components  []admin.Component
	Definitions map[string]any // each component's topology.Spout or topology.Bolt
	Identity    Identity

	givenName string // the config's own name key
}

// A Source is where a config comes from: the flags of every command that reads one.
type Source struct {
	File string
	Sets []string
	Text []byte // the file's, once it has been read
}

// LoadSettings reads a config's top-level keys only, so that its state can be reached whatever its components say.
func LoadSettings(source Source) (*Pipeline, error) {
	if source.Text == nil {
		var err error
		if source.Text, err = os.ReadFile(source.File); err != nil {
			return nil, fmt.Errorf("%w; name the config with -c, or write one with `downspout init`", err)
		}
	}
	c, err := config.Parse(source.File, source.Text, source.Sets)
	if err != nil {
		return nil, err
	}
	p := &Pipeline{Config: c, Source: source}
	if err := c.Decode("", []any{&p.Settings, &p.Options}, sections...); err != nil {
		return nil, err
	}
	if err := option.Complete(&p.Settings); err != nil {
		return nil, c.Locate("", err)
	}
	p.givenName = p.Name
	p.Options.State = p.State
	return p, nil
}

// Load reads a whole config. The pipeline has the identity that it would have on a new state.
func (r *Registry) Load(source Source) (*Pipeline, error) {
	p, err := LoadSettings(source)
	if err != nil {
		return nil, err
	}
	if err := p.HTTP.Validate(); err != nil {
		return nil, p.Config.Locate("http", err)
	}
	p.Registry = r
	for _, section := range sections {
		names := p.Config.Keys(section)
		if len(names) == 0 && section == "spouts" || len(names) > 0 && p.Config.IsList(section) {
			return nil, p.Config.Locate(section, fmt.Errorf("needs components by name, as in %s: {edge: {type: ...}}", section))
		}
	}
	if p, err = p.Fresh(); err != nil {
		return nil, err
	}
	if len(p.Config.Keys("bolts"))+len(p.Config.Keys("sinks")) == 0 {
		return nil, p.Config.Locate("sinks", errors.New("is missing, so what the spouts read would be thrown away"))
	}
	p.Identify(Identity{})
	return p, p.Config.UnusedVariables(sections...)
}

// Fresh returns the same pipeline with new components, made from the config that is already parsed. A component
// may keep what it learns while an engine settles it, so each engine needs its own.
func (p *Pipeline) Fresh() (*Pipeline, error) {
	fresh := *p
	fresh.Config = p.Config.Clone()
	fresh.Topology = topology.New(cmp.Or(p.Name, unnamed))
	fresh.Paths = map[string]string{}
	fresh.Definitions = map[string]any{}
	fresh.Components = nil
	for _, section := range sections {
		for _, name := range p.Config.Keys(section) {
			if err := p.Registry.addComponent(&fresh, section, name); err != nil {
				return nil, err
			}
		}
	}
	return &fresh, nil
}

func (r *Registry) addComponent(p *Pipeline, section, name string) error {
	path := section + "." + name
	if other := p.Paths[name]; other != "" || name == deadLetters {
		return p.Config.Locate(path, fmt.Errorf("this name is taken by %s; choose another", cmp.Or(other, "the stream of dead letters")))
	}
	p.Paths[name] = path
	kind, _, err := p.Config.Text(path + ".type")
	if err != nil {
		return err
	}
	kind = strings.ToLower(kind)
	if types := r.types(section); !slices.Contains(types, kind) {
		return p.Config.Locate(path+".type", r.unknownType(kind, types))
	}
	if section == "spouts" {
		var keys spoutKeys
		spout := r.Spouts[kind]()
		if err := p.decode(path, &keys, spout); err != nil {
			return err
		}
		p.Components, p.Definitions[name] = append(p.Components, admin.Component{Name: name, Role: "spout", Type: kind}), spout
		p.Topology.Spout(name, spout).Parallelism(keys.Parallelism).Timeout(keys.Timeout).MaxPending(keys.MaxPending)
		return nil
	}
	var keys boltKeys
	bolt := r.boltsOf(section)[kind]()
	if err := p.decode(path, &keys, bolt); err != nil {
		return err
	}
	component := p.Topology.Bolt(name, bolt).Parallelism(keys.Parallelism).TickEvery(keys.Tick)
	described := admin.Component{Name: name, Role: strings.TrimSuffix(section, "s"), Type: kind}
	for _, in := range keys.Input {
		from, stream, _ := strings.Cut(in.From, ".")
		if from = strings.ToLower(from); from == deadLetters && p.Paths[from] == "" {
			p.Paths[from] = path + ".input"
			p.Components = append(p.Components, admin.Component{Name: from, Role: "spout", Type: from})
			p.Topology.Spout(from, new(engine.DeadLetters))
		}
		grouping := r.grouping(in)
		component.Grouped(from+"."+stream, grouping)
		described.Inputs = append(described.Inputs, admin.Input{From: from, Stream: cmp.Or(stream, topology.Default), Grouping: string(grouping.Kind)})
	}
	p.Components, p.Definitions[name] = append(p.Components, described), bolt
	return nil
}

func (p *Pipeline) decode(path string, keys, component any) error {
	if err := p.Config.Decode(path, []any{keys, component}); err != nil {
		return err
	}
	if err := option.Complete(keys); err != nil {
		return p.Config.Locate(path, err)
	}
	return nil
}

// Locate adds the place in the config to an error from the engine.
func (p *Pipeline) Locate(err error) error {
	var fault *topology.Error
	switch {
	case errors.As(err, &fault) && p.Paths[fault.Component] != "":
		return p.Config.Locate(p.Paths[fault.Component], fault.Err)
	case fault != nil && fault.Component == engine.InboundName:
		return p.LocateInKafka(fault.Err)
	case errors.As(err, new(*option.Error)):
		return p.Config.Locate("", err)
	default:
		return err
	}
}
