package plan

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/downspout-go/downspout/internal/optionspec"
	"github.com/downspout-go/downspout/internal/place"
)

// noteRecipe sets the recipes of a bolt whose inputs have theirs. Names are no part of a recipe.
func (p *Plan) noteRecipe(n *Node) {
	var inputs []string
	for _, input := range n.Inputs {
		inputs = append(inputs, p.Node(input.From).Recipe)
	}
	n.InputRecipe = strings.Join(inputs, "")
	n.Recipe = place.Digest([]string{fmt.Sprintf("%s %T %s", n.InputRecipe, n.Bolt, spell(reflect.ValueOf(n.Bolt)))})
}

// spell writes out the options that are set in a value. Secrets stay hidden.
func spell(value reflect.Value) string {
	var parts []string
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Invalid, reflect.Func, reflect.Interface:
	case reflect.Slice:
		for i := range value.Len() {
			parts = append(parts, spell(value.Index(i)))
		}
	case reflect.Struct:
		for _, spec := range optionspec.Of(value.Type()) {
			if field, err := value.FieldByIndexErr(spec.Index); err == nil && !field.IsZero() {
				parts = append(parts, spec.Key, spell(field))
			}
		}
	default:
		return fmt.Sprint(value)
	}
	return fmt.Sprint(parts)
}
