// Package starter writes a first config, for `downspout init`.
package starter

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/tuple"
)

// The names of the config's components.
const (
	Spout = "logs"
	Bolt  = "parse"
	Sink  = "warehouse"
)

// Choices are what the user has said. Channels, Topics or Syslog is the source, or else Files.
type Choices struct {
	File       string // of the config
	State      string
	Files      []string
	Follow     bool
	Channels   []string
	Redis      string
	Topics     []string
	Brokers    []string
	Syslog     string // the address to listen on
	ClickHouse string
	Table      string
	Sets       []string // as path=value
}

// Streams names what is to be listened to. There is none if the source is files.
func (c Choices) Streams() []string {
	if c.Syslog != "" {
		return []string{"syslog on " + c.Syslog}
	}
	return slices.Concat(c.Channels, c.Topics)
}

// A Config is a config's text, which has variables in place of secrets.
type Config struct {
	Text []byte
	// Variables must be set to run it.
	Variables []string
	// Secrets are the overrides that make it whole meanwhile.
	Secrets []string

	root *yaml.Node
}

// Write returns the config for the choices and a way to parse. Doubts become comments.
func Write(choices Choices, bolt parse.Bolt, doubts []string) (*Config, error) {
	c := &Config{root: &yaml.Node{Kind: yaml.MappingNode}}
	c.put("name", text(strings.Trim(notInName.ReplaceAllString(choices.Table, "-"), "-")), "")
	c.put("state", literal(choices.State), "what has been read, and dead letters; keep it between runs")
	c.source(choices)
	c.parser(bolt, doubts)

	const sink = "sinks." + Sink + "."
	c.put(sink+"type", text("clickhouse"), "")
	c.put(sink+"input", text(Bolt), "")
	c.setting(sink+"url", choices.ClickHouse, "CLICKHOUSE_URL")
	c.put(sink+"table", literal(choices.Table), "")
	c.put(sink+"create", text("true"), "if the table is missing")
	c.put(sink+"batch.size", text("100000"), "insert at this many rows,")
	c.put(sink+"batch.interval", text("1s"), "or after this long; `downspout tune` tries others")

	for _, set := range choices.Sets {
		path, value, found := strings.Cut(set, "=")
		if path = strings.ToLower(strings.TrimSpace(path)); !found || path == "" {
			return nil, errors.New("--set takes path=value, such as bolts.parse.zone=Europe/Berlin")
		}
		if strings.HasPrefix(value, "{") && secretive.MatchString(value) {
			return nil, fmt.Errorf("--set %s has a secret among its keys; give each key a --set of its own, so that the secret can be kept out", path)
		}
		_, key, _ := strings.Cut(path, ".")
		c.setting(path, value, strings.ToUpper(notInName.ReplaceAllString(key, "_")))
	}
	return c, c.encode(choices.File)
}

func (c *Config) source(choices Choices) {
	const spout = "spouts." + Spout + "."
	switch {
	case len(choices.Channels) > 0:
		c.put(spout+"type", text("redis_pubsub"), "")
		c.setting(spout+"url", choices.Redis, "REDIS_URL")
		c.put(spout+"channels", list(choices.Channels), "")
	case len(choices.Topics) > 0:
		c.put(spout+"type", text("kafka"), "")
		c.put(spout+"brokers", list(choices.Brokers), "")
		c.put(spout+"topics", list(choices.Topics), "from their start, as the group that name gives")
	case choices.Syslog != "":
		c.put(spout+"type", text("syslog"), "")
		c.put(spout+"listen", text(choices.Syslog), "over UDP and TCP")
	default:
		c.put(spout+"type", text("file"), "")
		c.put(spout+"paths", list(choices.Files), "patterns and gzipped files too; each line is loaded once")
		c.put(spout+"follow", text(fmt.Sprint(choices.Follow)), "true keeps reading, as tail -F does")
	}
}

func (c *Config) parser(b parse.Bolt, doubts []string) {
	const bolt = "bolts." + Bolt + "."
	c.put(bolt+"type", text("parse"), "")
	c.put(bolt+"input", text(Spout), "")
	if len(b.Envelope) > 0 {
		c.put(bolt+"envelope", list(b.Envelope), "what each line is wrapped in")
	}
	if len(b.EnvelopeFields) > 0 {
		var names []string
		for _, field := range b.EnvelopeFields {
			names = append(names, field.Name)
		}
		c.put(bolt+"envelope_fields", list(names), "the envelope's values to keep")
	}
	formats, comment := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}, ""
	for _, format := range b.Format {
		item := text(upperReference.ReplaceAllString(format, "$$$0"))
		if notInName.MatchString(strings.ReplaceAll(format, "_", "")) {
			item.Style, formats.Style = yaml.LiteralStyle, 0
		}
		formats.Content = append(formats.Content, item)
	}
	if len(b.Format) == 1 {
		formats = formats.Content[0]
	} else if formats.Style != 0 {
		comment = "the first that fits a line wins"
	}
	c.put(bolt+"format", formats, comment).HeadComment = wrap(doubts)
	if len(b.Fields) == 0 {
		return
	}
	fields := &yaml.Node{Kind: yaml.SequenceNode}
	for _, f := range b.Fields {
		field := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{text("name"), literal(f.Name)}}
		if f.From != "" {
			field.Content = append(field.Content, text("from"), literal(f.From))
		}
		if f.Type != tuple.Any {
			field.Content = append(field.Content, text("type"), text(f.Type.String()))
		}
		if len(field.Content) == 2 {
			field = field.Content[1]
		}
		if f.Name == tuple.ExtraField {
			field.LineComment = "every other key"
		}
		fields.Content = append(fields.Content, field)
	}
	c.put(bolt+"fields", fields, "")
}

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)
	reference = regexp.MustCompile(`\$\{[A-Za-z_]\w*(:-[^}]*)?\}`)
	// In a format, a config takes only a name in capitals for one of its own variables.
	upperReference = regexp.MustCompile(`\$\{[A-Z_][A-Z_0-9]*\}`)
	variable       = regexp.MustCompile(`^\$\{\w+\}$`)
	// A password that is not escaped can be anywhere in a URL, so a setting that may have one is kept out whole.
	secretive = regexp.MustCompile(`(?is)(password|token)["']?\s*[=:]|url=.*@|^bolts\.[^.]+\.key=`)
)

// setting puts a value as the user wrote it, or the named variable if it may hold a secret.
func (c *Config) setting(path, value, name string) {
	if secretive.MatchString(path+"="+value) && !variable.MatchString(value) {
		c.put(path, text("${"+name+"}"), "kept out of this file, since it may hold a secret")
		c.Variables, c.Secrets = append(c.Variables, name), append(c.Secrets, path+"="+value)
	} else if node, err := config.ParseYAML("", []byte(value)); err == nil && node != nil && node.Style&yaml.FlowStyle != 0 {
		c.put(path, node, "")
	} else {
		c.put(path, text(value), "")
	}
}

// put sets the value at a path, and returns its key.
func (c *Config) put(path string, value *yaml.Node, comment string) (key *yaml.Node) {
	at := c.root
	for name := range strings.SplitSeq(path, ".") {
		if at.Kind != yaml.MappingNode {
			*at = yaml.Node{Kind: yaml.MappingNode}
		}
		i := 0
		for i < len(at.Content) && at.Content[i].Value != name {
			i += 2
		}
		if i == len(at.Content) {
			at.Content = append(at.Content, text(name), &yaml.Node{})
		}
		key, at = at.Content[i], at.Content[i+1]
	}
	*at = *value
	at.LineComment = comment
	return key
}

var sectionStart = regexp.MustCompile(`(?m)^\w+:$`)

func (c *Config) encode(file string) error {
	var body bytes.Buffer
	encoder := yaml.NewEncoder(&body)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(c.root), encoder.Close()); err != nil {
		return err
	}
	c.Text = fmt.Appendf(nil, "# Access logs into ClickHouse.\n#\n#   downspout check -c %[1]s\n#   downspout run -c %[1]s\n%s",
		ShellWord(file), sectionStart.ReplaceAll(body.Bytes(), []byte("\n$0")))
	return nil
}

// ShellWord spells a path so that it can be pasted into a command.
func ShellWord(path string) string {
	if !strings.ContainsFunc(path, func(c rune) bool {
		return c != '/' && c != '.' && c != '-' && c != '_' && !unicode.IsLetter(c) && !unicode.IsDigit(c)
	}) {
		return path
	}
	return "'" + strings.NewReplacer("'", `'\''`, "\n", " ", "\r", " ").Replace(path) + "'"
}

// text returns a value that a config reads as written. It has no tag, since a config does not guess at types.
func text(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: value}
	if node.ShortTag() == "!!null" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// literal is text in which nothing is taken for a variable.
func literal(value string) *yaml.Node { return text(reference.ReplaceAllString(value, "$$$0")) }

func list(values []string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, value := range values {
		node.Content = append(node.Content, literal(value))
	}
	return node
}

var commentLine = regexp.MustCompile(`(\S.{0,100}|\S+)(\s+|$)`)

func wrap(sentences []string) string {
	var lines []string
	for _, sentence := range sentences {
		for _, match := range commentLine.FindAllStringSubmatch("Note: "+sentence, -1) {
			lines = append(lines, "# "+match[1])
		}
	}
	return strings.Join(lines, "\n")
}
