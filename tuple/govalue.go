package tuple

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"time"
)

// Append takes its rarer values by way of a deep copy. If any part of one reached json.Marshal, or a map were read by
// reflection, the compiler would move the values of every call of Append to the heap.

func (v *Converter) appendOther(dst *Column, value any) error {
	plain, err := plainCopy(value)
	if err != nil {
		return err
	}
	if _, isObject := plain.(map[string]any); !isObject {
		return v.Append(dst, plain)
	}
	text, err := json.Marshal(plain)
	if err != nil {
		return err
	}
	return v.through(dst, JSON, func(c *Column) { c.AppendBytes(text) })
}

// plainCopy returns a value in the types of [Column.Value], or as a map[string]any of them.
func plainCopy(value any) (any, error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case time.Time:
		return time.Unix(value.Unix(), int64(value.Nanosecond())).UTC(), nil
	case netip.Addr:
		if !value.IsValid() {
			return nil, nil
		}
		return netip.AddrFrom16(value.As16()).Unmap(), nil
	case []any:
		return copyItems(len(value), func(i int) (any, error) { return plainCopy(value[i]) })
	case []time.Time:
		return copyItems(len(value), func(i int) (any, error) { return plainCopy(value[i]) })
	case []netip.Addr:
		return copyItems(len(value), func(i int) (any, error) { return plainCopy(value[i]) })
	case map[string]any:
		return copyObject(value)
	case map[string]string:
		return copyTexts(value), nil
	case map[string]int:
		return copyObject(value)
	case map[string]int64:
		return copyObject(value)
	case map[string]float64:
		return copyObject(value)
	case map[string]bool:
		return copyObject(value)
	default:
		return copyByKind(reflect.ValueOf(value))
	}
}

func copyByKind(value reflect.Value) (any, error) {
	switch t := value.Type(); {
	case t == reflect.TypeFor[time.Duration]():
		return time.Duration(value.Int()).Seconds(), nil
	case value.CanInt():
		return value.Int(), nil
	case value.CanUint():
		return value.Uint(), nil
	case value.CanFloat():
		return value.Float(), nil
	case t.Kind() == reflect.Bool:
		return value.Bool(), nil
	case t.Kind() == reflect.String:
		return strings.Clone(value.String()), nil
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return string(value.Bytes()), nil
	case t.Kind() == reflect.Slice:
		return copyItems(value.Len(), func(i int) (any, error) { return copyByKind(value.Index(i)) })
	default:
		return nil, fmt.Errorf("a Go %s cannot be a field's value; emit it in a struct, with topology.Process", t)
	}
}

func copyItems(count int, copyItem func(i int) (any, error)) (_ any, err error) {
	items := make([]any, count)
	for i := range items {
		if items[i], err = copyItem(i); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func copyObject[V any](object map[string]V) (_ any, err error) {
	if object == nil {
		return nil, nil
	}
	copied := make(map[string]any, len(object))
	for key, value := range object {
		if copied[strings.Clone(key)], err = plainCopy(value); err != nil {
			return nil, err
		}
	}
	return copied, nil
}

// copyTexts is apart from copyObject, where putting a string in an interface would count as an escape.
func copyTexts(object map[string]string) any {
	if object == nil {
		return nil
	}
	copied := make(map[string]any, len(object))
	for key, text := range object {
		copied[strings.Clone(key)] = strings.Clone(text)
	}
	return copied
}
