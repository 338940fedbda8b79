package command

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/service/internal/starter"
)

// useSchemas turns --schema and --registry into settings, and returns the formats that they may be for.
func (n *initializer) useSchemas() []string {
	const bolt = "bolts." + starter.Bolt + "."
	formats := []string{"avro", "protobuf"}
	if n.schemaRegistry != "" {
		n.Sets = slices.Insert(n.Sets, 0, bolt+"registry.url="+n.schemaRegistry)
	}
	switch {
	case n.schema != "":
		n.Sets = slices.Insert(n.Sets, 0, bolt+"schema="+n.schema)
		formats = []string{"avro"}
		if filepath.Ext(n.schema) == ".proto" {
			formats = []string{"protobuf"}
		}
	case n.schemaRegistry == "":
		return nil
	}
	if len(n.formats) > 0 {
		return n.formats
	}
	return formats
}

// detectFields decodes the sample in the first of the schemaFormats that can, and chooses its fields.
func (n *initializer) detectFields(ctx context.Context, sample starter.Sample) (parse.Detection, error) {
	var failure error
	for _, format := range n.schemaFormats {
		_, p, err := n.load(parse.Bolt{Format: []string{format}}, nil)
		if err != nil {
			return parse.Detection{}, err
		}
		found, err := parse.DetectFields(ctx, p.Definitions[starter.Bolt].(*parse.Bolt), sample.Messages)
		if err == nil {
			return found, nil
		}
		failure = cmp.Or(failure, fmt.Errorf("the sample cannot be read as %s: %w", format, err))
	}
	return parse.Detection{}, failure
}
