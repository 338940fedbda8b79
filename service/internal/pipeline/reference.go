package pipeline

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/optionspec"
	"github.com/downspout-go/downspout/option"
)

// WriteReference writes docs/reference.md, from the structs that the options are decoded into.
func (r *Registry) WriteReference(w io.Writer) {
	fmt.Fprint(w, "# Config reference\n\n<!-- Made by `make docs`, from the options' struct tags. -->\n\n",
		"[Configuration](configuration.md) explains the file. A list also takes a single item, and a secret can be\n",
		"read from a file by adding `_file` to its key.\n")
	page := reference{w: w, listed: map[reflect.Type]string{}}
	page.writeOptions("## Top level", specsOf(Settings{}, engine.Options{}))
	page.writeOptions("## Every spout", specsOf(spoutKeys{}))
	page.writeOptions("## Every bolt and sink", specsOf(boltKeys{}))
	for _, section := range sections {
		fmt.Fprintf(w, "\n## %s\n", strings.ToUpper(section[:1])+section[1:])
		for _, kind := range r.types(section) {
			_, own := r.optionsOf(section, kind)
			page.writeOptions(fmt.Sprintf("### `%s` %s", kind, strings.TrimSuffix(section, "s")), specsOf(own))
		}
	}
}

// A reference lists each group of keys, such as tls, once. Later uses of the group link to that list.
type reference struct {
	w      io.Writer
	anchor string                  // of the heading that is being written
	listed map[reflect.Type]string // a link to where each group's keys are
}

func (r *reference) writeOptions(heading string, specs []optionspec.Spec) {
	r.anchor = strings.NewReplacer("`", "", " ", "-").Replace(strings.ToLower(strings.TrimLeft(heading, "# ")))
	fmt.Fprintf(r.w, "\n%s\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n", heading)
	r.writeRows("", specs)
}

func (r *reference) writeRows(prefix string, specs []optionspec.Spec) {
	cell := strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`).Replace
	for _, spec := range specs {
		value, fallback := valueName(spec, spec.Type), ""
		if spec.None {
			value += ", or `none`"
		}
		if spec.Required {
			fallback = "required"
		} else if spec.Default != "" {
			fallback = "`" + spec.Default + "`"
		}
		inner, step := spec.Type, "."
		if inner.Kind() == reflect.Slice {
			inner, step = inner.Elem(), "[]."
		}
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		meaning := cell(spec.Doc)
		link, listed := r.listed[inner]
		if listed {
			meaning += " It takes the same keys as " + link + "."
		}
		fmt.Fprintf(r.w, "| `%s%s` | %s | %s | %s |\n", prefix, spec.Key, value, fallback, meaning)
		if !listed && inner.Kind() == reflect.Struct && len(optionspec.Of(inner)) > 0 {
			r.listed[inner] = fmt.Sprintf("[`%s%s`](#%s)", prefix, spec.Key, r.anchor)
			r.writeRows(prefix+spec.Key+step, optionspec.Of(inner))
		}
	}
}

func valueName(spec optionspec.Spec, t reflect.Type) string {
	named := map[reflect.Type]string{
		reflect.TypeFor[time.Duration](): "duration", reflect.TypeFor[option.Size](): "size", reflect.TypeFor[option.Secret](): "secret",
		reflect.TypeFor[bool](): "true or false", reflect.TypeFor[int](): "number", reflect.TypeFor[int64](): "number", reflect.TypeFor[float64](): "number",
	}
	switch {
	case named[t] != "":
		return named[t]
	case t.Kind() == reflect.Slice:
		return "list"
	case spec.Choices != nil:
		return "`" + strings.Join(spec.Choices, "`, `") + "`"
	case readsText(t) && t.Kind() == reflect.Struct, t.Kind() == reflect.Pointer && readsText(t.Elem()):
		return "text, or keys"
	case t.Kind() == reflect.Pointer:
		return "true, or keys"
	case t.Kind() == reflect.Struct && len(optionspec.Of(t)) > 0:
		return "keys"
	default:
		return "text"
	}
}
