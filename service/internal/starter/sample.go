package starter

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/standin"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Sample is the first messages of a source.
type Sample struct {
	Messages []string
	places   []string
}

// Take reads a spout in a dry run, until it ends, it has given most messages or wait is over.
func Take(ctx context.Context, spout topology.Spout, most int, wait time.Duration, log *slog.Logger) (Sample, error) {
	recorder := &standin.Recorder{Demand: topology.Demand{}.With(tuple.RawField, tuple.OffsetField, file.PathField)}
	t := topology.New("downspout-init")
	t.Spout(Spout, spout)
	t.Bolt("sample", recorder).From(Spout)
	var s Sample
	if _, err := recorder.Sample(ctx, t, log, most, wait); err != nil || recorder.Rows == nil {
		return s, err
	}
	for i := range recorder.Rows.Len() {
		row, place := recorder.Rows.Tuple(i), fmt.Sprintf("message %d", i+1)
		if recorder.Rows.Named(file.PathField) != nil {
			place = row.String(file.PathField) + ":" + row.String(tuple.OffsetField)
		}
		s.Messages, s.places = append(s.Messages, row.String(tuple.RawField)), append(s.places, place)
	}
	return s, nil
}

// Feeder returns what emits the sample in place of spout.
func (s Sample) Feeder(spout topology.Spout) *standin.Feeder {
	feeder := &standin.Feeder{For: spout}
	for _, message := range s.Messages {
		feeder.Messages = append(feeder.Messages, standin.Message{tuple.RawField: message})
	}
	return feeder
}

// First returns the place and the start of the first message that is not blank.
func (s Sample) First() string {
	i := slices.IndexFunc(s.Messages, func(message string) bool { return strings.TrimSpace(message) != "" })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("%s: %.200q", s.places[i], s.Messages[i])
}

// Faults says what would not reach the table, of what the sample's Feeder gave.
func (s Sample) Faults(rows *tuple.Frame, letters []engine.DeadLetter) (faults []string) {
	const shown = 3
	if len(letters) > 0 {
		fault := fmt.Sprintf("%d of %d lines cannot be read, and will be kept as dead letters:", len(letters), len(letters)+rows.Len())
		slices.SortStableFunc(letters, func(a, b engine.DeadLetter) int { return cmp.Compare(a.Offset, b.Offset) })
		for _, letter := range letters[:min(len(letters), shown)] {
			fault += fmt.Sprintf("\n  %s: %s", s.places[max(letter.Offset, 1)-1], letter.Reason)
		}
		faults = append(faults, fault)
	}
	times := rows.Named(tuple.TimeField)
	if times == nil || times.Type() != tuple.Time {
		return append(faults, "The rows have no time, so the table will be neither sorted nor partitioned.")
	}
	if timeless := nulls(times); timeless > 0 {
		faults = append(faults, fmt.Sprintf("%d of %d rows have no time, and will be kept as dead letters.", timeless, rows.Len()))
	}
	return faults
}

// strictStatus matches a column that refuses a row with no status, since it is not Nullable and has no DEFAULT.
var strictStatus = regexp.MustCompile("(?m)^\\s*`?status`? UInt16(,| CODEC|$)")

// MissingStatus says how many of the rows the table that statement creates would refuse for having no status.
func MissingStatus(rows *tuple.Frame, statement string) (faults []string) {
	if status := rows.Named("status"); status != nil && nulls(status) > 0 && strictStatus.MatchString(statement) {
		faults = append(faults, fmt.Sprintf("%d of %d rows have no status, and will be kept as dead letters. To store them, add "+
			"--set 'sinks.%s.create.types=[{name: status, type: Nullable(UInt16)}]'.", nulls(status), rows.Len(), Sink))
	}
	return faults
}

func nulls(column *tuple.Column) (count int) {
	for i := range column.Len() {
		if column.IsNull(i) {
			count++
		}
	}
	return count
}
