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
	writeOptions(w, "## Top level", specsOf(Settings{}, engine.Options{}))
	writeOptions(w, "## Every spout", specsOf(spoutKeys{}))
	writeOptions(w, "## Every bolt and sink", specsOf(boltKeys{}))
	for _, section := range sections {
		fmt.Fprintf(w, "\n## %s\n", strings.ToUpper(section[:1])+section[1:])
		for _, kind := range r.types(section) {
			_, own := r.optionsOf(section, kind)
			writeOptions(w, fmt.Sprintf("### `%s` %s", kind, strings.TrimSuffix(section, "s")), specsOf(own))
		}
	}
}

func writeOptions(w io.Writer, heading string, specs []optionspec.Spec) {
	fmt.Fprintf(w, "\n%s\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n", heading)
	writeRows(w, "", specs)
}

func writeRows(w io.Writer, prefix string, specs []optionspec.Spec) {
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
		fmt.Fprintf(w, "| `%s%s` | %s | %s | %s |\n", prefix, spec.Key, value, fallback, cell(spec.Doc))
		inner, step := spec.Type, "."
		if inner.Kind() == reflect.Slice {
			inner, step = inner.Elem(), "[]."
		}
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			writeRows(w, prefix+spec.Key+step, optionspec.Of(inner))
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
