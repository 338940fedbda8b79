package service

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/topology"
)

// A pipeline is a config that has been turned into a topology.
type pipeline struct {
	settings
	options     engine.Options
	topology    *topology.Topology
	config      *config.Config
	source      configSource
	paths       map[string]string // of each component in the config
	components  []admin.Component
	definitions map[string]any // each component's topology.Spout or topology.Bolt
}

// A configSource is where a config comes from: the flags of every command that reads one.
type configSource struct {
	file string
	sets []string
	text []byte // the file's, once it has been read
}

func (source *configSource) addTo(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVarP(&source.file, "config", "c", "downspout.yaml", "the config `file`")
	flags.StringArrayVar(&source.sets, "set", nil, "override one value, as `path=value`; for example sinks.warehouse.batch.size=5000")
}

// loadSettings reads a config's top-level keys only, so that its state can be reached whatever its components say.
func loadSettings(source configSource) (*pipeline, error) {
	if source.text == nil {
		var err error
		if source.text, err = os.ReadFile(source.file); err != nil {
			return nil, fmt.Errorf("%w; name the config with -c, or write one with `downspout init`", err)
		}
	}
	c, err := config.Parse(source.file, source.text, source.sets)
	if err != nil {
		return nil, err
	}
	p := &pipeline{config: c, source: source, paths: map[string]string{}, definitions: map[string]any{}}
	if err := c.Decode("", []any{&p.settings, &p.options}, sections...); err != nil {
		return nil, err
	}
	if err := option.Complete(&p.settings); err != nil {
		return nil, c.Locate("", err)
	}
	p.Name = cmp.Or(p.Name, strings.TrimSuffix(filepath.Base(source.file), filepath.Ext(source.file)))
	p.options.State = p.State
	return p, nil
}

func (s *Service) load(source configSource) (*pipeline, error) {
	p, err := loadSettings(source)
	if err != nil {
		return nil, err
	}
	if err := p.HTTP.Validate(); err != nil {
		return nil, p.config.Locate("http", err)
	}
	p.topology = topology.New(p.Name)
	for _, section := range sections {
		if names := p.config.Keys(section); len(names) == 0 && section == "spouts" || len(names) > 0 && p.config.IsList(section) {
			return nil, p.config.Locate(section, fmt.Errorf("needs components by name, as in %s: {edge: {type: ...}}", section))
		}
		for _, name := range p.config.Keys(section) {
			if err := s.addComponent(p, section, name); err != nil {
				return nil, err
			}
		}
	}
	if len(p.config.Keys("bolts"))+len(p.config.Keys("sinks")) == 0 {
		return nil, p.config.Locate("sinks", errors.New("is missing, so what the spouts read would be thrown away"))
	}
	return p, p.config.UnusedVariables(sections...)
}

func (s *Service) addComponent(p *pipeline, section, name string) error {
	path := section + "." + name
	if other := p.paths[name]; other != "" || name == deadLetters {
		return p.config.Locate(path, fmt.Errorf("this name is taken by %s; choose another", cmp.Or(other, "the stream of dead letters")))
	}
	p.paths[name] = path
	kind, _, err := p.config.Text(path + ".type")
	if err != nil {
		return err
	}
	kind = strings.ToLower(kind)
	if types := s.types(section); !slices.Contains(types, kind) {
		return p.config.Locate(path+".type", s.unknownType(kind, types))
	}
	if section == "spouts" {
		var keys spoutKeys
		spout := s.spouts[kind]()
		if err := p.decode(path, &keys, spout); err != nil {
			return err
		}
		p.components, p.definitions[name] = append(p.components, admin.Component{Name: name, Role: "spout", Type: kind}), spout
		p.topology.Spout(name, spout).Parallelism(keys.Parallelism).Timeout(keys.Timeout).MaxPending(keys.MaxPending)
		return nil
	}
	var keys boltKeys
	bolt := s.boltsOf(section)[kind]()
	if err := p.decode(path, &keys, bolt); err != nil {
		return err
	}
	component := p.topology.Bolt(name, bolt).Parallelism(keys.Parallelism).TickEvery(keys.Tick)
	described := admin.Component{Name: name, Role: strings.TrimSuffix(section, "s"), Type: kind}
	for _, in := range keys.Input {
		from, stream, _ := strings.Cut(in.From, ".")
		if from = strings.ToLower(from); from == deadLetters && p.paths[from] == "" {
			p.paths[from] = path + ".input"
			p.components = append(p.components, admin.Component{Name: from, Role: "spout", Type: from})
			p.topology.Spout(from, new(engine.DeadLetters))
		}
		grouping := s.grouping(in)
		component.Grouped(from+"."+stream, grouping)
		described.Inputs = append(described.Inputs, admin.Input{From: from, Stream: cmp.Or(stream, topology.Default), Grouping: string(grouping.Kind)})
	}
	p.components, p.definitions[name] = append(p.components, described), bolt
	return nil
}

func (p *pipeline) decode(path string, keys, component any) error {
	if err := p.config.Decode(path, []any{keys, component}); err != nil {
		return err
	}
	if err := option.Complete(keys); err != nil {
		return p.config.Locate(path, err)
	}
	return nil
}

func (s *Service) grouping(in input) topology.Grouping {
	if newChooser := s.groupings[in.Grouping]; newChooser != nil {
		return topology.Custom(newChooser, in.Fields...)
	}
	kind := topology.KindLocalOrShuffle
	if len(in.Fields) > 0 {
		kind = topology.KindFields
	}
	named := topology.GroupingKind(strings.ReplaceAll(strings.ToLower(in.Grouping), "-", "_"))
	return topology.Grouping{Kind: cmp.Or(named, kind), Fields: in.Fields}
}

func (s *Service) boltsOf(section string) map[string]func() topology.Bolt {
	if section == "sinks" {
		return s.sinks
	}
	return s.bolts
}

func (s *Service) types(section string) []string {
	if section == "spouts" {
		return slices.Sorted(maps.Keys(s.spouts))
	}
	return slices.Sorted(maps.Keys(s.boltsOf(section)))
}

func (s *Service) unknownType(kind string, types []string) error {
	if kind == "" {
		return fmt.Errorf("is required; %s", suggest.Hint("", types))
	}
	for _, section := range sections {
		if slices.Contains(s.types(section), kind) && suggest.Nearest(kind, types) == "" {
			return fmt.Errorf("%s belongs under %s", kind, section)
		}
	}
	return fmt.Errorf("there is no type %q; %s", kind, suggest.Hint(kind, types))
}

// checkRead refuses a spout or a built-in bolt that nothing reads: its messages would be taken from their source
// and thrown away. A user's own bolt, or a shell bolt, may be an end in itself.
func (p *pipeline) checkRead() error {
	read := map[string]bool{}
	for _, c := range p.components {
		for _, input := range c.Inputs {
			read[input.From] = true
		}
	}
	for _, c := range p.components {
		onlyEmits := c.Role == "spout" || c.Role == "bolt" && c.Type != "shell" && builtinBolts()[c.Type] != nil
		if onlyEmits && !read[c.Name] {
			return p.config.Locate(p.paths[c.Name], errors.New("nothing reads it, so its rows would be thrown away; name it in an input, or remove it"))
		}
	}
	return nil
}

// locate adds the place in the config to an error from the engine.
func (p *pipeline) locate(err error) error {
	var fault *topology.Error
	switch {
	case errors.As(err, &fault) && p.paths[fault.Component] != "":
		return p.config.Locate(p.paths[fault.Component], fault.Err)
	case fault != nil && fault.Component == engine.InboundName:
		return p.locateInKafka(fault.Err)
	case errors.As(err, new(*option.Error)):
		return p.config.Locate("", err)
	default:
		return err
	}
}
