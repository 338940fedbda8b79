package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// partitionsOf returns the rows of each partition that a batch touches.
func (c *courier) partitionsOf(ctx context.Context, t *table, batch topology.Batch) ([]rowList, error) {
	return c.try(ctx, t, batch.Frames, trial{uses: t.uses(t.PartitionKey), query: func(rows string) string {
		key := "tuple(" + t.PartitionKey + ")"
		return "SELECT groupArray(" + rowNumber + ") AS rows FROM " + rows + " GROUP BY " + key + " ORDER BY " + key
	}})
}

// splitByPartition returns the refusal that splits a batch into parts of as many partitions as an insert may touch.
func (c *courier) splitByPartition(ctx context.Context, t *table, batch topology.Batch) error {
	partitions, err := c.partitionsOf(ctx, t, batch)
	if err != nil {
		return fmt.Errorf("finding the partitions of a batch that has too many: %w", err)
	}
	limit := cmp.Or(c.host.partitions(), maxPartitions)
	if len(partitions) <= limit {
		return fmt.Errorf("%s refuses a batch for its many partitions, but it has only %d", t, len(partitions))
	}
	parts := make([]int, batch.Len())
	for i, partition := range partitions {
		for _, row := range partition.Rows {
			parts[row] = i / limit
		}
	}
	return &topology.Refusal{Parts: parts}
}

// isolate returns a refusal of the rows that the server cannot take, or nil if it finds none. It inserts
// nothing and the other rows keep their token, so it is safe even if some of the batch has landed.
func (c *courier) isolate(ctx context.Context, t *table, batch topology.Batch) (err error) {
	rejected := map[int]error{}
	for _, trial := range t.trials(batch.Frames[0].Schema().Offered()) {
		// The table's own rejects may be all that is wrong, and views are the most work to try.
		if err != nil || trial.inView && len(rejected) > 0 || len(rejected) >= maxRejected(batch) {
			break
		}
		err = c.sift(ctx, t, batch, trial, rejected)
	}
	if len(rejected) == 0 {
		return err
	}
	return refuse(t, batch, rejected)
}

// maxRejected is how many rows one refusal makes dead letters of. A letter takes several times its row's memory,
// and they are all made at once. The other bad rows are refused when the batch comes again.
func maxRejected(batch topology.Batch) int { return max(4096, batch.Len()/16) }

func refuse(t *table, batch topology.Batch, rejected map[int]error) error {
	for _, row := range slices.Sorted(maps.Keys(rejected))[min(len(rejected), maxRejected(batch)):] {
		delete(rejected, row)
	}
	if batch.Resent {
		for row, reason := range rejected {
			rejected[row] = fmt.Errorf("%w; %s may have the row already, and would get it again from a replay", reason, t)
		}
	}
	return &topology.Refusal{Rejected: rejected}
}

// sift adds the rows that fail a trial to rejected. SQL cannot catch an exception, so rows that throw are
// searched for: among distinct values only, in runs that double after a success and halve after a failure.
func (c *courier) sift(ctx context.Context, t *table, batch topology.Batch, trial trial, rejected map[int]error) error {
	values, alike := distinct(batch, trial.uses)
	run := values.Schema().NewFrame()
	if _, err := c.try(ctx, t, []*tuple.Frame{run}, trial); err != nil {
		if server.Passing(err) {
			return err
		}
		c.task.Log.Debug("a trial fails without any rows, so it cannot tell them apart", "trial", trial.what, "error", err)
		return nil
	}
	rejectAlike := func(value int, reason error) {
		for _, row := range alike[value] {
			rejected[row] = cmp.Or(rejected[row], reason)
		}
	}
	for from, size := 0, values.Len(); from < values.Len() && len(rejected) < maxRejected(batch); {
		size = min(size, values.Len()-from)
		run.Truncate(0)
		run.AppendRange(values, from, from+size)
		listed, err := c.try(ctx, t, []*tuple.Frame{run}, trial)
		switch exception, _ := errors.AsType[*server.Exception](err); {
		case err == nil:
			reason := errors.New("the row breaks " + trial.what)
			for _, list := range listed {
				for _, value := range list.Rows {
					rejectAlike(from+int(value), reason)
				}
			}
			from, size = from+size, size*2
		case !server.MayBeData(err):
			return err
		case size > 1:
			size /= 2
		default:
			rejectAlike(from, fmt.Errorf("%s: %s", trial.what, exception.Whole()))
			from++
		}
	}
	return nil
}

// distinct returns each combination of the named columns' values once, and the rows that have it.
func distinct(batch topology.Batch, columns []string) (values *tuple.Frame, alike [][]int) {
	var fields []tuple.Field
	var indexes []int
	for i, field := range batch.Frames[0].Schema().Fields() {
		if slices.Contains(columns, field.Name) {
			fields, indexes = append(fields, field), append(indexes, i)
		}
	}
	values = tuple.MustSchema(fields...).NewFrame()
	seen, number := map[string]int{}, 0
	var key []byte
	for _, frame := range batch.Frames {
		for row := range frame.Len() {
			key = frame.AppendKey(key[:0], row, indexes)
			value, known := seen[string(key)]
			if !known {
				value, alike = len(alike), append(alike, nil)
				seen[string(key)] = value
				for i, index := range indexes {
					values.Column(i).AppendRange(frame.Column(index), row, row+1)
				}
				values.EndRow(tuple.NoParent)
			}
			alike[value] = append(alike[value], number)
			number++
		}
	}
	return values, alike
}

type rowList struct {
	Rows []uint32 `ch:"rows"`
}

// try runs a trial's query over frames.
func (c *courier) try(ctx context.Context, t *table, frames []*tuple.Frame, trial trial) (lists []rowList, err error) {
	load, err := c.packer.pack(t, frames, trial.uses)
	if err != nil {
		return nil, err
	}
	counting := make([]uint64, load.rows)
	for i := range counting {
		counting[i] = uint64(i)
	}
	block, given := load.numbered()
	block.Columns = append(block.Columns, native.Column{Name: rowNumber, Encoder: numbers("UInt32", counting)})
	err = c.client.SelectFrom(ctx, &lists, trial.query(t.rows(given, trial.uses, rowNumber, server.External)), block, c.settings, c.patience)
	return lists, err
}
