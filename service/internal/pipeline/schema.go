package pipeline

import (
	"encoding"
	"reflect"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/optionspec"
	"github.com/downspout-go/downspout/option"
)

func specsOf(options ...any) (specs []optionspec.Spec) {
	for _, value := range options {
		if value := reflect.Indirect(reflect.ValueOf(value)); value.Kind() == reflect.Struct {
			specs = append(specs, optionspec.Of(value.Type())...)
		}
	}
	return specs
}

// optionsOf returns the structs that hold a component's keys: those that its section has in common, and its own.
func (r *Registry) optionsOf(section, kind string) (common, own any) {
	if section == "spouts" {
		return spoutKeys{}, r.Spouts[kind]()
	}
	return boltKeys{}, r.boltsOf(section)[kind]()
}

// A jsonSchema is a JSON Schema of draft 7.
type jsonSchema struct {
	Draft       string                 `json:"$schema,omitempty"`
	Description string                 `json:"description,omitempty"`
	Default     string                 `json:"default,omitempty"`
	Type        []string               `json:"type,omitempty"`
	Enum        []string               `json:"enum,omitempty"`
	Pattern     string                 `json:"pattern,omitempty"`
	Items       *jsonSchema            `json:"items,omitempty"`
	Properties  map[string]*jsonSchema `json:"properties,omitempty"`
	Others      any                    `json:"additionalProperties,omitempty"` // false or a schema
	Required    []string               `json:"required,omitempty"`
	AnyOf       []*jsonSchema          `json:"anyOf,omitempty"`
	AllOf       []*jsonSchema          `json:"allOf,omitempty"`
	If          *jsonSchema            `json:"if,omitempty"`
	Then        *jsonSchema            `json:"then,omitempty"`
}

func ofType(names ...string) *jsonSchema { return &jsonSchema{Type: names} }

// Schema returns the JSON Schema of a config, ready to be encoded.
func (r *Registry) Schema() any {
	root := objectSchema(specsOf(Settings{}, engine.Options{}))
	root.Draft, root.Required = "http://json-schema.org/draft-07/schema#", []string{"spouts"}
	for _, section := range sections {
		component := &jsonSchema{Type: []string{"object"}, Required: []string{"type"}, Properties: map[string]*jsonSchema{"type": {Enum: r.types(section)}}}
		for _, kind := range r.types(section) {
			component.AllOf = append(component.AllOf, &jsonSchema{
				If:   &jsonSchema{Required: []string{"type"}, Properties: map[string]*jsonSchema{"type": {Enum: []string{kind}}}},
				Then: objectSchema(specsOf(r.optionsOf(section, kind))),
			})
		}
		root.Properties[section] = &jsonSchema{Type: []string{"object", "null"}, Others: component}
	}
	return root
}

func objectSchema(specs []optionspec.Spec) *jsonSchema {
	object := &jsonSchema{Type: []string{"object"}, Properties: map[string]*jsonSchema{}, Others: false}
	for _, spec := range specs {
		property := valueSchema(spec, spec.Type)
		property.Description, property.Default = spec.Doc, spec.Default
		object.Properties[spec.Key] = property
		if spec.Type == reflect.TypeFor[option.Secret]() {
			object.Properties[spec.Key+"_file"] = &jsonSchema{Type: []string{"string"}, Description: "A file that holds " + spec.Key + "."}
		} else if spec.Required {
			object.Required = append(object.Required, spec.Key)
		}
	}
	return object
}

func readsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func valueSchema(spec optionspec.Spec, t reflect.Type) *jsonSchema {
	var forms []*jsonSchema
	switch {
	case t.Kind() == reflect.Pointer:
		forms = append(forms, valueSchema(spec, t.Elem()), ofType("boolean"))
	case t.Kind() == reflect.Struct && len(optionspec.Of(t)) > 0:
		if forms = append(forms, objectSchema(optionspec.Of(t))); readsText(t) {
			forms = append(forms, ofType("string"))
		}
	case t.Kind() == reflect.Slice && !readsText(t):
		forms = append(forms, &jsonSchema{Type: []string{"array"}, Items: valueSchema(spec, t.Elem())}, valueSchema(spec, t.Elem()))
	case spec.Choices != nil:
		forms = append(forms, &jsonSchema{Enum: spec.Choices})
	case t == reflect.TypeFor[time.Duration](), t == reflect.TypeFor[option.Size]():
		forms = append(forms, &jsonSchema{Type: []string{"string"}, Pattern: `^[0-9].*[A-Za-z]$`})
	case t.Kind() == reflect.String, readsText(t):
		return ofType("string", "number", "boolean") // Every value is read as it was typed.
	case t.Kind() == reflect.Bool:
		forms = append(forms, ofType("boolean"))
	case t.Kind() == reflect.Float64:
		forms = append(forms, ofType("number"))
	default:
		forms = append(forms, ofType("integer"))
	}
	if spec.None {
		forms = append(forms, &jsonSchema{Enum: []string{"none"}})
	}
	return &jsonSchema{AnyOf: append(forms, &jsonSchema{Type: []string{"string"}, Pattern: `\$\{`})}
}
