package option

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/suggest"
)

// Complete fills in the defaults of the struct that options points to, and checks it against its tags.
// Any other value has no options, and passes.
func Complete(options any) error { return complete(reflect.ValueOf(options)) }

func complete(value reflect.Value) error {
	value = reflect.Indirect(value)
	switch {
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			if err := complete(value.Index(i)); err != nil {
				return Under(strconv.Itoa(i), err)
			}
		}
	case value.Kind() == reflect.Struct && value.CanSet():
		for _, spec := range Specs(value.Type()) {
			if err := spec.complete(value.FieldByIndex(spec.Index)); err != nil {
				return Under(spec.Key, err)
			}
		}
	}
	return nil
}

func (s Spec) complete(field reflect.Value) error {
	empty := field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0
	switch {
	case empty && s.Required:
		return fmt.Errorf("is required. %s", s.Doc)
	case empty && s.Default != "":
		return s.Set(field, s.Default)
	case field.CanInt() && field.Int() < 0 && (!s.None || field.Int() != None):
		return errors.New("must not be negative")
	case !empty && field.Kind() == reflect.String && s.Choices != nil && !slices.Contains(s.Choices, field.String()):
		return fmt.Errorf("cannot be %q; %s", field.String(), suggest.Hint(field.String(), s.Choices))
	}
	return complete(field)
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
	if field.CanInt() && field.Int() == 0 && (s.Default != "" || field.Type() == reflect.TypeFor[Size]()) {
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
