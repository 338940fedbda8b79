package docs

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/service"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages() []string {
	manual, _ := filepath.Glob("*.md")
	guides, _ := filepath.Glob("guides/*.md")
	top, _ := filepath.Glob("../*.md")
	return slices.Concat(manual, guides, top)
}

// blocks returns a page's fenced blocks in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(read(t, page), -1) {
		found = append(found, match[1])
	}
	return found
}

func downspout(t *testing.T, args ...string) string {
	t.Helper()
	var out, errs bytes.Buffer
	if service.New().Execute(t.Context(), args, &out, &errs) != 0 {
		t.Errorf("downspout %s: %s", strings.Join(args, " "), &errs)
	}
	return out.String()
}

func TestTheReferenceIsCurrent(t *testing.T) {
	if downspout(t, "schema", "--markdown") != read(t, "reference.md") {
		t.Error("run make docs")
	}
}

// anchors returns the names by which links reach a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(read(t, page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestLinksAndNamedTestsExist(t *testing.T) {
	var tests strings.Builder
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			tests.WriteString(read(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages() {
		for _, link := range regexp.MustCompile(`\]\(([^):# ]+)[)#]`).FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#([^)]+)\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if !slices.Contains(anchors(t, target), link[2]) {
				t.Errorf("%s: %s has no heading for #%s", page, target, link[2])
			}
		}
		for _, name := range regexp.MustCompile("`((?:Test|Benchmark)[A-Z]\\w+)`").FindAllStringSubmatch(read(t, page), -1) {
			if !strings.Contains(tests.String(), "func "+name[1]+"(") {
				t.Errorf("%s: there is no %s", page, name[1])
			}
		}
	}
}

type object = map[string]any

// excerpts are a page's YAML blocks. Each may be some of a config, one component, or more keys for the one before.
type excerpts struct {
	section string
	last    object
}

// complete returns a whole config around an excerpt. Inputs that it lacks are JSON, which has any field.
func (e *excerpts) complete(excerpt object) object {
	config := object{"spouts": object{}, "bolts": object{}, "sinks": object{}}
	for key, value := range excerpt {
		switch members, _ := value.(object); {
		case excerpt["type"] != nil:
			config["bolts"] = object{"shown": excerpt}
		case config[key] != nil:
			maps.Copy(config[key].(object), members)
		case members["type"] != nil:
			config["bolts"].(object)[key] = members
		case slices.Contains([]string{"name", "state", "workers", "local", "memory", "http", "log", "kafka", "member_timeout", "grace", "dead_letter_age"}, key):
			config[key] = value
		case e.last != nil:
			merged := maps.Clone(e.last)
			maps.Copy(merged, excerpt)
			config[e.section] = object{"shown": merged}
		}
	}
	names := map[string]bool{"dead_letters": true}
	for _, section := range []string{"spouts", "bolts", "sinks"} {
		for name, component := range config[section].(object) {
			if names[name] = true; name != "shown" || excerpt["type"] != nil {
				e.section, e.last = section, component.(object)
			}
		}
	}
	spouts, bolts := config["spouts"].(object), config["bolts"].(object)
	messages := object{"type": "kafka", "brokers": "localhost:9092", "topics": "logs"}
	if len(spouts) == 0 {
		spouts["messages"] = messages
	}
	for _, component := range append(values(bolts), values(config["sinks"].(object))...) {
		for _, input := range inputs(component["input"]) {
			switch {
			case names[input] || spouts[input] != nil:
			case component["type"] == "parse":
				spouts[input] = messages
			default:
				spouts["messages"], bolts[input] = messages, object{"type": "parse", "input": "messages", "format": "json"}
			}
		}
	}
	printUnread(config)
	return config
}

// printUnread gives a sink to each spout and bolt that nothing reads.
func printUnread(config object) {
	spouts, bolts, sinks := config["spouts"].(object), config["bolts"].(object), config["sinks"].(object)
	unread := maps.Clone(spouts)
	maps.Copy(unread, bolts)
	for _, component := range append(values(bolts), values(sinks)...) {
		for _, input := range inputs(component["input"]) {
			delete(unread, input)
		}
	}
	for name := range unread {
		sinks["print_"+name] = object{"type": "jsonl", "input": name}
		bolt, _ := bolts[name].(object)
		streams, _ := bolt["streams"].([]any)
		for _, stream := range streams {
			stream := stream.(object)["name"].(string)
			sinks["print_"+name+"_"+stream] = object{"type": "jsonl", "input": name + "." + stream}
		}
	}
}

func values(components object) (all []object) {
	for _, component := range components {
		all = append(all, component.(object))
	}
	return all
}

func inputs(input any) (names []string) {
	switch input := input.(type) {
	case string:
		name, _, _ := strings.Cut(input, ".")
		return []string{name}
	case object:
		return inputs(input["from"])
	case []any:
		for _, item := range input {
			names = append(names, inputs(item)...)
		}
	}
	return names
}

func TestEveryConfigPassesCheckAndTheSchema(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(downspout(t, "schema")))
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("schema.json", document)
	}
	if err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	if schema.Validate(object{"spouts": object{"in": object{"type": "file", "paths": "a", "folow": true}}}) == nil {
		t.Error("the schema takes a misspelt key")
	}
	check := func(t *testing.T, text string, complete func(object) object) {
		for _, variable := range regexp.MustCompile(`\$\{([A-Z_]+)\}`).FindAllStringSubmatch(text, -1) {
			value := "set-by-the-test.invalid:9000"
			if strings.HasSuffix(variable[1], "_URL") {
				value = "https://" + value
			}
			t.Setenv(variable[1], value)
		}
		var config object
		if err := yaml.Unmarshal([]byte(text), &config); err != nil {
			t.Fatal(err)
		}
		if config["tests"] != nil {
			return // A file for downspout test, which its own tests run.
		}
		config = complete(config)
		if err := schema.Validate(config); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
		path := filepath.Join(t.TempDir(), "downspout.yaml")
		whole, _ := yaml.Marshal(config)
		if err := os.WriteFile(path, whole, 0o600); err != nil {
			t.Fatal(err)
		}
		downspout(t, "check", "--offline", "-c", path)
	}
	for _, page := range pages() {
		var shown excerpts
		for _, text := range blocks(t, page, "yaml") {
			t.Run(page, func(t *testing.T) { check(t, text, shown.complete) })
		}
	}
	shipped, _ := filepath.Glob("../configs/*.yaml")
	for _, path := range shipped {
		t.Run(path, func(t *testing.T) { check(t, read(t, path), func(config object) object { return config }) })
	}
}
