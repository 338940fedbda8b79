package parse

import (
	"cmp"
	"context"
	"errors"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// DetectFields is Detect for messages in a bolt's format, which is avro or protobuf. It fails if it can decode none.
func DetectFields(ctx context.Context, b *Bolt, messages []string) (Detection, error) {
	_, schemas, err := b.schemaLayout(b.Format[0])
	if err != nil {
		return Detection{}, err
	}
	var opener inflater
	var objects []string
	decoder, failure := schemas.NewDecoder(), errors.New("the sample is empty")
	for _, text := range messages {
		message, _ := opener.open([]byte(text)) // Trying the config says what is wrong with it.
		if schemas.HasRegistry() {
			if err := schemas.Fetch(ctx, func(yield func([]byte) bool) { yield(message) }); err != nil {
				return Detection{}, err
			}
		}
		object := []byte("{")
		failure = decoder.Decode(message, func(name string, value []byte, isText bool) {
			object = append(tuple.AppendQuoted(object, []byte(name)), ':')
			if isText {
				object = append(tuple.AppendQuoted(object, value), ',')
			} else {
				object = append(append(object, value...), ',')
			}
		})
		if failure == nil && len(object) > 1 {
			objects = append(objects, string(object[:len(object)-1])+"}")
		}
	}
	if len(objects) == 0 {
		return Detection{}, cmp.Or(failure, errors.New("the sample's messages are empty"))
	}
	lines, _ := events(objects)
	layouts, _ := format.Compile("json", sampleOptions) // A preset cannot fail.
	var d Detection
	d.Bolt.Format = b.Format[:1]
	d.Bolt.Fields = read("json", layouts, lines).survey.fields(&d)
	return d, nil
}
