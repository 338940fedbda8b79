package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/dev/workload"
)

// A Verdict is what the checker found.
type Verdict struct {
	Kafka, PubSub int // messages that were received, and must be there once
	Gap           int // messages that were published into a gap, and may be there once

	// The ids that are not as they should be.
	Lost, Doubled, Wrong []uint64
	// ViewDiffers has those for which the counting view has not counted one row with the right value.
	ViewDiffers []uint64
	DeadLetters string
	// Branches says what is wrong with the tables of the other branches.
	Branches []string

	timeline []moment
}

// OK reports whether the guarantees held.
func (v *Verdict) OK() bool {
	return len(v.Lost)+len(v.Doubled)+len(v.Wrong)+len(v.ViewDiffers)+len(v.DeadLetters)+len(v.Branches) == 0
}

func (v *Verdict) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "received: %d by Kafka, %d by Pub/Sub (%d more were published into its gaps)\n", v.Kafka, v.PubSub, v.Gap)
	line := func(what string, ids []uint64) {
		fmt.Fprintf(&text, "%s: %d", what, len(ids))
		if len(ids) > 0 {
			first, last := slices.Min(ids), slices.Max(ids)
			fmt.Fprintf(&text, ", from %s to %s", v.describe(first), v.describe(last))
		}
		text.WriteByte('\n')
	}
	line("lost", v.Lost)
	line("doubled", v.Doubled)
	line("with a wrong value, or never sent", v.Wrong)
	line("miscounted in the view", v.ViewDiffers)
	for _, fault := range v.Branches {
		fmt.Fprintln(&text, fault)
	}
	if v.DeadLetters != "" {
		fmt.Fprintf(&text, "dead letters: %.1000s\n", v.DeadLetters)
	}
	return text.String()
}

func (v *Verdict) describe(id uint64) string {
	when := "the start"
	for _, moment := range v.timeline {
		if moment.published[id%2] <= int(id/2) {
			when = moment.fault
		}
	}
	return fmt.Sprintf("id %d (%s, after %s)", id, []string{viaKafka: "Kafka", viaPubSub: "Pub/Sub"}[id%2], when)
}

func (s *stage) check(ctx context.Context) (*Verdict, error) {
	letters, err := s.service.Command("dlq list").Output()
	if err != nil {
		return nil, fmt.Errorf("list the dead letters: %w", err)
	}
	v := &Verdict{Kafka: s.kafkaFlow.published(), DeadLetters: string(letters), timeline: s.timeline}
	if v.Branches, err = s.checkBranches(ctx); err != nil {
		return nil, err
	}
	copies, err := s.checkTable(ctx, v)
	if err != nil {
		return nil, err
	}
	for nth := range v.Kafka {
		if id := messageID(viaKafka, nth); copies[id] == 0 {
			v.Lost = append(v.Lost, id)
		}
	}
	for nth, received := range s.pubSubFlow.received(func(nth int) bool { return copies[messageID(viaPubSub, nth)] > 0 }) {
		if !received {
			v.Gap++
			continue
		}
		v.PubSub++
		if id := messageID(viaPubSub, nth); copies[id] == 0 {
			v.Lost = append(v.Lost, id)
		}
	}
	return v, s.checkView(ctx, v, copies)
}

// checkTable compares every value of every row, and returns how many rows each id has.
func (s *stage) checkTable(ctx context.Context, v *Verdict) (map[uint64]int, error) {
	var expressions []string
	for _, column := range workload.Columns {
		expressions = append(expressions, column.SQL)
	}
	rows, err := s.db.Conn.Query(ctx, "SELECT id, CAST(["+strings.Join(expressions, ", ")+"], 'Array(String)') FROM logs")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	copies, published := map[uint64]int{}, [2]int{s.kafkaFlow.published(), s.pubSubFlow.published()}
	for rows.Next() {
		var id uint64
		var values []string
		if err := rows.Scan(&id, &values); err != nil {
			return nil, err
		}
		if copies[id]++; copies[id] == 2 {
			v.Doubled = append(v.Doubled, id)
		}
		event := s.load.Event(id)
		right := slices.EqualFunc(values, workload.Columns, func(value string, c workload.Column) bool { return value == c.Of(event) })
		if !right || id/2 >= uint64(published[id%2]) {
			v.Wrong = append(v.Wrong, id)
		}
	}
	return copies, rows.Err()
}

// checkView uses up copies.
func (s *stage) checkView(ctx context.Context, v *Verdict, copies map[uint64]int) error {
	rows, err := s.db.Conn.Query(ctx, "SELECT id, sum(rows), sum(bytes) FROM counts GROUP BY id")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id, count, bytes uint64
		if err := rows.Scan(&id, &count, &bytes); err != nil {
			return err
		}
		if copies[id] == 0 || count != 1 || bytes != s.load.Event(id).Bytes {
			v.ViewDiffers = append(v.ViewDiffers, id)
		}
		delete(copies, id)
	}
	for id := range copies {
		v.ViewDiffers = append(v.ViewDiffers, id)
	}
	return rows.Err()
}
