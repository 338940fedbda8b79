// Package config reads a YAML file with its overrides, and decodes it into option structs.
//
// Every value has a path, such as sinks.warehouse.batch.size or spouts.edge.channels.0. Viper layers the
// values by path: --set over the environment over the file. It cannot say where a value came from, and
// guesses at types, so the file is first read as YAML nodes: they give the lines, and each value as typed.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

const (
	envPrefix = "DOWNSPOUT"
	// maxValues stops aliases that multiply each other.
	maxValues = 100_000
)

var envName = strings.NewReplacer(".", "_", "-", "_")

// A Config is a file and its overrides.
type Config struct {
	file     string
	values   *viper.Viper
	entries  map[string]*entry
	sets     map[string]string
	consumed map[string]bool   // the environment variables that name an option
	read     map[string]string // every value that has been decoded
	isInline bool              // it is one override's value, which nothing overrides in turn
}

// An entry is a path that the file or an override mentions.
type entry struct {
	line      int
	isList    bool
	isMapping bool
	children  []string
}

// Parse reads the text of the named file. Each of sets is "path=value".
func Parse(file string, text []byte, sets []string) (*Config, error) {
	c := &Config{
		file: file, values: viper.New(), entries: map[string]*entry{"": {}},
		sets: map[string]string{}, consumed: map[string]bool{}, read: map[string]string{},
	}
	c.values.SetEnvPrefix(envPrefix)
	c.values.SetEnvKeyReplacer(envName)
	c.values.AutomaticEnv()

	root, err := ParseYAML(file, text)
	if err != nil {
		return nil, err
	}
	if root != nil && root.Kind != yaml.MappingNode {
		return nil, &Error{File: file, Line: root.Line, Err: errors.New("a config is keys and values, such as spouts: and sinks:; a title needs a # before it")}
	}
	if root != nil {
		if err := c.add("", root, c.values.SetDefault); err != nil {
			return nil, err
		}
	}
	for _, set := range sets {
		path, value, found := strings.Cut(set, "=")
		if path = strings.ToLower(strings.TrimSpace(path)); !found || path == "" {
			return nil, errors.New("--set takes path=value, such as sinks.warehouse.batch.size=5000")
		}
		c.mention(path, 0)
		c.sets[path] = value
		c.values.Set(path, value)
	}
	return c, nil
}

// Clone returns a Config with the same values, which may be decoded while c is.
func (c *Config) Clone() *Config {
	clone := *c
	clone.consumed = maps.Clone(c.consumed)
	clone.read = maps.Clone(c.read)
	return &clone
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func parent(path string) (above, key string) {
	dot := strings.LastIndexByte(path, '.')
	return path[:max(dot, 0)], path[dot+1:]
}

func (c *Config) mention(path string, line int) *entry {
	if c.entries[path] == nil {
		above, key := parent(path)
		owner := c.mention(above, line)
		owner.children, c.entries[path] = append(owner.children, key), &entry{line: line}
	}
	return c.entries[path]
}

// add gives viper the values under a node, as text.
func (c *Config) add(path string, node *yaml.Node, set func(path string, value any)) error {
	if len(c.entries) > maxValues || strings.Count(path, ".") > 32 {
		return &Error{File: c.file, Line: node.Line, Err: errors.New("too many values, or nested too deep; does an alias contain itself?")}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.add(path, node.Alias, set)
	case yaml.SequenceNode:
		c.entries[path].isList = true
		for i, item := range node.Content {
			c.mention(join(path, strconv.Itoa(i)), item.Line)
			if err := c.add(join(path, strconv.Itoa(i)), item, set); err != nil {
				return err
			}
		}
	case yaml.MappingNode:
		c.entries[path].isMapping = true
		return c.addMapping(path, node, set)
	default:
		if node.Tag != "!!null" {
			set(path, node.Value)
		}
	}
	return nil
}

func (c *Config) addMapping(path string, node *yaml.Node, set func(string, any)) error {
	// Decoding resolves << merges, and refuses a key that is given twice.
	var members map[string]yaml.Node
	if err := node.Decode(&members); err != nil {
		message := strings.TrimSpace(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:"))
		match := syntaxLine.FindStringSubmatch(message)
		line, _ := strconv.Atoi(match[1])
		return &Error{File: c.file, Line: cmp.Or(line, node.Line), Key: path, Err: errors.New(match[2])}
	}
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		lines[node.Content[i].Value] = node.Content[i].Line
	}
	for _, key := range slices.SortedFunc(maps.Keys(members), func(a, b string) int {
		return cmp.Or(lines[a]-lines[b], members[a].Column-members[b].Column, cmp.Compare(a, b))
	}) {
		member, child := members[key], join(path, strings.ToLower(key))
		line := cmp.Or(lines[key], member.Line)
		if earlier := c.entries[child]; earlier != nil {
			return &Error{File: c.file, Line: line, Key: child, Err: fmt.Errorf("is already given on line %d; keep one", earlier.line)}
		}
		c.mention(child, line)
		if err := c.add(child, &member, set); err != nil {
			return err
		}
	}
	return nil
}

// Keys returns the keys under a path, in the order of the file.
func (c *Config) Keys(path string) []string {
	if entry := c.entries[path]; entry != nil {
		return entry.children
	}
	return nil
}

func variable(path string) string { return envPrefix + "_" + strings.ToUpper(envName.Replace(path)) }

// override returns what replaces the file's value at path, if anything does.
func (c *Config) override(path string) string {
	switch _, isSet := c.sets[path]; {
	case c.isInline:
		return ""
	case isSet:
		return "--set"
	case os.Getenv(variable(path)) != "":
		return variable(path)
	default:
		return ""
	}
}

// overlaps reports whether an override gives path as [a, b] or {a: b}, and another gives a part of it.
// One of them would be lost.
func (c *Config) overlaps(path string) bool {
	whole := cmp.Or(c.sets[path], os.Getenv(variable(path)))
	if c.isInline || !strings.HasPrefix(whole, "{") && !strings.HasPrefix(whole, "[") {
		return false
	}
	for set := range c.sets {
		if strings.HasPrefix(set, path+".") {
			return true
		}
	}
	return len(variablesUnder(path)) > 0
}

// IsList reports whether the file has a list at path.
func (c *Config) IsList(path string) bool { return c.entries[path] != nil && c.entries[path].isList }

func (c *Config) isMapping(path string) bool {
	return c.entries[path] != nil && c.entries[path].isMapping
}
