package rig

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/internal/disk"
)

// Options are a component's, as a config file has them.
type Options = map[string]any

// A Pipeline is the usual topology: spouts, the bolt "parse", and the sink "warehouse" on the table logs.
type Pipeline struct {
	Spouts     map[string]Options
	Format     string
	ClickHouse string // the url
}

// NewService writes the pipeline's config into dir. Its name, and so its consumer group, is new.
func NewService(binary, dir string, p Pipeline) (*Service, error) {
	var inputs []string
	for name := range p.Spouts {
		inputs = append(inputs, name)
	}
	config, err := yaml.Marshal(Options{
		"name":   "rig-" + strings.ToLower(rand.Text()[:10]),
		"state":  "state",
		"spouts": p.Spouts,
		"bolts":  Options{"parse": Options{"type": "parse", "input": inputs, "format": p.Format}},
		"sinks":  Options{"warehouse": Options{"type": "clickhouse", "input": "parse", "url": p.ClickHouse, "table": "logs"}},
	})
	if err != nil {
		return nil, err
	}
	service := &Service{Binary: binary, Dir: dir, Config: filepath.Join(dir, "downspout.yaml")}
	return service, os.WriteFile(service.Config, config, 0o600)
}

// Edit changes the config file. It replaces the file in one step, since a running service may be watching it.
func (s *Service) Edit(change func(config Options)) error {
	text, err := os.ReadFile(s.Config)
	if err != nil {
		return err
	}
	var config Options
	if err := yaml.Unmarshal(text, &config); err != nil {
		return err
	}
	change(config)
	if text, err = yaml.Marshal(config); err != nil {
		return err
	}
	return disk.WriteFile(disk.OS, s.Config, text)
}

// Set returns the arguments that override settings, each written key=value.
func Set(settings ...string) []string {
	var args []string
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return args
}
