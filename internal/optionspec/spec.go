// Package optionspec reads the tags that package option describes, and sets an option from its text.
package optionspec

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// None is the value of an option that is turned off.
const None = -1

// Spec describes one option.
type Spec struct {
	Key      string
	Index    []int // for reflect.Value.FieldByIndex
	Type     reflect.Type
	Doc      string
	Default  string
	Choices  []string
	Required bool
	None     bool
}

// Of returns the options of a struct type.
func Of(t reflect.Type) []Spec {
	var specs []Spec
	for _, field := range reflect.VisibleFields(t) {
		tag, tagged := field.Tag.Lookup("option")
		if !tagged {
			continue
		}
		words := strings.Split(tag, ",")
		spec := Spec{
			Key: words[0], Index: field.Index, Type: field.Type,
			Doc: field.Tag.Get("doc"), Default: field.Tag.Get("default"),
			Required: slices.Contains(words[1:], "required"), None: slices.Contains(words[1:], "none"),
		}
		if choices := field.Tag.Get("choices"); choices != "" {
			spec.Choices = strings.Split(choices, ",")
		}
		specs = append(specs, spec)
	}
	return specs
}

// Set stores in field the single value that text spells. A list takes it as its only item.
func (s Spec) Set(field reflect.Value, text string) error {
	if s.None && strings.EqualFold(text, "none") {
		field.SetInt(None)
		return nil
	}
	if err := s.parse(field, text); err != nil {
		return err
	}
	// Zero stands for "not set", so it would quietly mean something else.
	if field.CanInt() && field.Int() == 0 && s.None {
		return errors.New("must be above zero; write none to turn it off")
	}
	_, readsItself := field.Addr().Interface().(encoding.TextUnmarshaler) // As a size does.
	if field.CanInt() && field.Int() == 0 && (s.Default != "" || readsItself) {
		return errors.New("must be above zero")
	}
	return nil
}

func (s Spec) parse(field reflect.Value, text string) error {
	switch target := field.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		var err error
		if *target, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", ""))); err != nil {
			return fmt.Errorf("%q is not a duration; write it with a unit, such as 500ms, 5s, 10m or 24h", text)
		}
		return nil
	}
	switch field.Kind() {
	case reflect.String:
		if slices.Contains(s.Choices, strings.ToLower(text)) {
			text = strings.ToLower(text)
		}
		field.SetString(text)
	case reflect.Bool:
		index := slices.Index([]string{"false", "true", "no", "yes", "off", "on", "0", "1"}, strings.ToLower(text))
		if index < 0 {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		field.SetBool(index%2 == 1)
	case reflect.Int, reflect.Int64:
		number, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a whole number; write digits only, such as 10000", text)
		}
		field.SetInt(number)
	case reflect.Float64:
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return fmt.Errorf("%q is not a number", text)
		}
		field.SetFloat(number)
	case reflect.Slice:
		field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		return s.parse(field.Index(0), text)
	default:
		return errors.New("takes keys and values, not a single value")
	}
	return nil
}
