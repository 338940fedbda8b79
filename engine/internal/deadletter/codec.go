package deadletter

import (
	"errors"
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/tuple"
)

// lettersPerRecord is the most that one damaged record costs.
const lettersPerRecord = 64

var (
	commonFields = []tuple.Field{
		{Name: tuple.TimeField, Type: tuple.Time},
		{Name: "component", Type: tuple.String},
		{Name: "reason", Type: tuple.String},
		{Name: "spout", Type: tuple.String},
		{Name: "partition", Type: tuple.String},
		{Name: "offset", Type: tuple.Int},
		{Name: "raw", Type: tuple.String},
	}
	// shownSchema is a letter as users see it.
	shownSchema = tuple.MustSchema(slices.Concat(commonFields, []tuple.Field{
		{Name: "fields", Type: tuple.JSON},
		{Name: "cause", Type: tuple.String},
	})...)
	savedSchema = tuple.MustSchema(slices.Concat(commonFields, []tuple.Field{
		{Name: "input", Type: tuple.String},
		{Name: "tuple", Type: tuple.String},
		{Name: "stage", Type: tuple.String},
		{Name: "message", Type: tuple.String},
		{Name: "told", Type: tuple.String},
		{Name: "streamed", Type: tuple.Bool},
		{Name: "series", Type: tuple.Int},
		{Name: "recipe", Type: tuple.String},
	})...)
)

// appendTo adds the letter to a frame with any of its fields.
func (l Letter) appendTo(frame *tuple.Frame) {
	for i, field := range frame.Schema().Fields() {
		switch column := frame.Column(i); field.Name {
		case tuple.TimeField:
			column.AppendInt(l.Time.UnixNano())
		case "offset":
			column.AppendInt(l.Offset)
		case "series":
			column.AppendInt(int64(l.series))
		case "cause":
			column.AppendString(l.Cause())
		case "streamed":
			column.AppendBool(l.streamed)
		case "fields":
			if fields := l.fields(); fields != nil {
				column.AppendBytes(fields)
			} else {
				column.AppendNull()
			}
		default:
			column.AppendString(*l.text(field.Name))
		}
	}
	frame.EndRow(tuple.NoParent)
}

func (l *Letter) text(field string) *string {
	switch field {
	case "component":
		return &l.Component
	case "reason":
		return &l.Reason
	case "spout":
		return &l.Spout
	case "partition":
		return &l.Partition
	case "raw":
		return &l.Raw
	case "input":
		return &l.from.Stream
	case "stage":
		return &l.from.Stage
	case "recipe":
		return &l.from.Recipe
	case "message":
		return &l.message
	case "told":
		return &l.told
	default:
		return &l.tuple
	}
}

func encode(letters []Letter) (encoded checkpoint.Letters) {
	for record := range slices.Chunk(letters, lettersPerRecord) {
		frame := savedSchema.NewFrame()
		for _, letter := range record {
			letter.appendTo(frame)
		}
		encoded.Add(frame.Encode(nil, 0, frame.Len())...)
	}
	return encoded
}

// Read returns the letters of one file, with checkpoint.ErrDamaged if some are lost.
func Read(store *checkpoint.Store, file checkpoint.LetterFile) ([]Letter, error) {
	records, err := store.ReadLetters(file)
	var letters []Letter
	for _, record := range records {
		frame, decodeErr := tuple.Decode(record, savedSchema)
		if decodeErr != nil {
			return nil, errors.Join(err, decodeErr)
		}
		for row := range frame.Len() {
			letters = append(letters, decode(frame.Tuple(row)))
		}
		frame.Release()
	}
	return letters, err
}

func decode(t tuple.Tuple) Letter {
	letter := Letter{Time: t.Time(tuple.TimeField), Offset: t.Int("offset")}
	for _, field := range t.Frame().Schema().Fields() {
		if field.Type == tuple.String {
			*letter.text(field.Name) = t.String(field.Name)
		}
	}
	if t.Frame().Named("series") != nil {
		letter.series = uint64(t.Int("series"))
	}
	if t.Frame().Named("streamed") == nil {
		letter.migrate()
	} else {
		letter.streamed = t.Bool("streamed")
	}
	return letter
}
