// Package fields gives the fields option one meaning in every sink.
package fields

import (
	"slices"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// Columns returns the named fields as a batch's columns or, without names, the input's own.
func Columns(input *tuple.Schema, names []string) ([]batching.Column, error) {
	if len(names) == 0 {
		return batching.Columns(input), nil
	}
	var columns []batching.Column
	for i, name := range names {
		if _, err := input.Lookup(name); err != nil {
			return nil, option.Under("fields", err)
		}
		if slices.Index(names, name) < i {
			return nil, option.Errorf("fields", "lists %q twice; remove one", name)
		}
		columns = append(columns, batching.Column{Name: name})
	}
	return columns, nil
}
