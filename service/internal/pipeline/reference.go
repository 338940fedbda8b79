package pipeline

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/optionspec"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/service/internal/cluster"
)

const referenceIntro = "# Config reference\n\n<!-- Made by `make docs`, from the options' struct tags. -->\n\n" +
	"[Configuration](configuration.md) explains the file and its terms. A value is text unless its kind is given.\n"

// WriteReference writes docs/reference.md, from the structs that the options are decoded into.
func (r *Registry) WriteReference(w io.Writer) {
	page := reference{w: w, groups: map[reflect.Type]heading{}, listed: map[string]heading{}}
	shared := []struct {
		heading heading
		options any
	}{
		{"TLS", option.TLS{}},
		{"Kafka connection", cluster.Kafka{}},
		{"Redis connection", redisconn.Options{}},
		{"Batch limits", batching.Limits{}},
	}
	for _, group := range shared {
		page.groups[reflect.TypeOf(group.options)] = group.heading
	}

	fmt.Fprint(w, referenceIntro)
	page.writeSection("##", "Top level", specsOf(Settings{}, engine.Options{}))
	fmt.Fprint(w, "\n## Shared keys\n")
	page.writeSection("###", "Every component", specsOf(commonKeys{}))
	page.writeSection("###", "Every spout", specsOf(spoutKeys{}))
	page.writeSection("###", "Every bolt and sink", specsOf(boltKeys{}))
	for _, group := range shared {
		page.writeSection("###", group.heading, specsOf(group.options))
	}
	for _, section := range sections {
		fmt.Fprintf(w, "\n## %s\n", strings.ToUpper(section[:1])+section[1:])
		for _, kind := range r.types(section) {
			_, own := r.optionsOf(section, kind)
			page.writeSection("###", heading("`"+kind+"` "+strings.TrimSuffix(section, "s")), specsOf(own))
		}
	}
}

// A heading is the title of a section of the reference.
type heading string

func (h heading) link(text string) string {
	return fmt.Sprintf("[%s](#%s)", text, strings.NewReplacer("`", "", " ", "-").Replace(strings.ToLower(string(h))))
}

// A reference describes once the keys that several components share, and links to that place from the others.
type reference struct {
	w      io.Writer
	groups map[reflect.Type]heading // the structs, such as option.TLS, that have a section of their own
	listed map[string]heading       // the first section that had each entry, by the entry's text
}

func (r *reference) writeSection(level string, title heading, specs []optionspec.Spec) {
	fmt.Fprintf(r.w, "\n%s %s\n\n", level, title)
	if len(specs) == 0 {
		fmt.Fprint(r.w, "It has no keys of its own.\n")
	}
	r.writeList(title, "", specs)
}

// writeList describes each option. Three or more that an earlier section has described are only named.
func (r *reference) writeList(title heading, indent string, specs []optionspec.Spec) {
	repeated := map[heading][]string{}
	for _, spec := range specs {
		if earlier, found := r.listed[r.entry(spec)]; found {
			repeated[earlier] = append(repeated[earlier], "`"+spec.Key+"`")
		}
	}
	for _, spec := range specs {
		entry := r.entry(spec)
		earlier, found := r.listed[entry]
		if keys := repeated[earlier]; len(keys) > 2 {
			place := earlier.link(string(earlier))
			if earlier == title {
				place = "above"
			}
			if keys[0] == "`"+spec.Key+"`" {
				fmt.Fprintf(r.w, "%s- %s: see %s.\n", indent, strings.Join(keys, ", "), place)
			}
			continue
		}
		if !found {
			r.listed[entry] = title
		}
		fmt.Fprintf(r.w, "%s- %s\n", indent, entry)
		if inner := itemType(spec.Type); inner.Kind() == reflect.Struct && r.groups[inner] == "" {
			r.writeList(title, indent+"  ", optionspec.Of(inner))
		}
	}
}

// entry describes one option: its key, the values that it takes, and its meaning.
func (r *reference) entry(spec optionspec.Spec) string {
	var notes []string
	if kind := r.valueKind(spec); kind != "" && spec.None {
		notes = append(notes, kind+" or `none`")
	} else if kind != "" {
		notes = append(notes, kind)
	}
	if spec.Required {
		notes = append(notes, "required")
	} else if spec.Default != "" {
		notes = append(notes, "default `"+spec.Default+"`")
	}
	entry := "`" + spec.Key + "`"
	if notes != nil {
		entry += " (" + strings.Join(notes, "; ") + ")"
	}
	return entry + ": " + strings.NewReplacer("<", "&lt;", "*", `\*`).Replace(spec.Doc)
}

// valueKind names the values that an option takes. Text, the usual kind, has no name.
func (r *reference) valueKind(spec optionspec.Spec) string {
	named := map[reflect.Type]string{
		reflect.TypeFor[time.Duration](): "duration",
		reflect.TypeFor[option.Size]():   "size",
		reflect.TypeFor[option.Secret](): "secret",
		reflect.TypeFor[bool]():          "boolean",
		reflect.TypeFor[int]():           "number",
		reflect.TypeFor[int64]():         "number",
		reflect.TypeFor[float64]():       "number",
	}
	inner, keys := itemType(spec.Type), "keys"
	if section := r.groups[inner]; section != "" {
		keys = section.link(keys)
	}
	isRequired := func(spec optionspec.Spec) bool { return spec.Required }
	switch {
	case named[spec.Type] != "":
		return named[spec.Type]
	case spec.Type.Kind() == reflect.Slice:
		return "list"
	case spec.Choices != nil:
		return "`" + strings.Join(spec.Choices, "`, `") + "`"
	case inner.Kind() != reflect.Struct || len(optionspec.Of(inner)) == 0:
		return ""
	case readsText(inner):
		return "text or " + keys
	case spec.Type.Kind() == reflect.Pointer && !slices.ContainsFunc(optionspec.Of(inner), isRequired):
		return "`true` or " + keys
	default:
		return keys
	}
}

// itemType returns the type of a list's items, or what a pointer points to.
func itemType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
