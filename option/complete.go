package option

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/downspout-go/downspout/internal/optionspec"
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
		for _, spec := range optionspec.Of(value.Type()) {
			if err := completeField(spec, value.FieldByIndex(spec.Index)); err != nil {
				return Under(spec.Key, err)
			}
		}
	}
	return nil
}

func completeField(s optionspec.Spec, field reflect.Value) error {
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
