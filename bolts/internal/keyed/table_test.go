package keyed

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/downspout-go/downspout/topology"
)

// A disk keeps each group's log, as the engine does.
type disk struct {
	topology.Host
	logs [topology.KeyGroups][][]byte
}

func (d *disk) Restore(_, _ string, state topology.KeyedState) error {
	for group, records := range d.logs {
		for _, record := range records {
			if err := state.Load(group, record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *disk) open(t *testing.T, shape Shape) *Table {
	table, err := Open(&topology.Task{Host: d, Count: 1}, shape)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// save returns the bytes that it wrote. It rewrites one group in full.
func (d *disk) save(table *Table, rewritten int) (size int) {
	d.logs[rewritten] = [][]byte{(*log)(table).AppendAll(nil, rewritten)}
	for group := range d.logs {
		if changes := (*log)(table).AppendChanges(nil, group); len(changes) > 0 {
			d.logs[group], size = append(d.logs[group], changes), size+len(changes)
		}
	}
	return size
}

func keyNumber(table *Table, n int) Key {
	return table.key(n/4%3, fmt.Append(nil, "key", n/4), int64(n%4-1))
}

type modelRecord struct {
	due   int64
	value []byte
}

func contents(table *Table, key Key) (refs []Ref, records []modelRecord) {
	first := table.First(key)
	for r := first; r != 0; r = table.After(r, first) {
		refs, records = append(refs, r), append(records, modelRecord{table.Due(r), table.Value(r)})
	}
	return refs, records
}

func TestTableEqualsAMapThroughChangesExpiryAndRestarts(t *testing.T) {
	const keys, head, grain = 300, 4, 10
	for _, sorted := range []bool{false, true} {
		random, store, shape := rand.New(rand.NewPCG(1, 2)), new(disk), Shape{Head: head, Grain: grain, Sorted: sorted}
		table, model, now := store.open(t, shape), make([][]modelRecord, keys), int64(-500)
		someBytes := func() []byte {
			size := random.IntN(1 + random.IntN(300))
			if random.IntN(300) == 0 {
				size = maxSharedSlot
			}
			return bytes.Repeat([]byte{byte(random.Uint32())}, head+size)
		}
		for step := range 30_000 {
			n := random.IntN(keys)
			refs, got := contents(table, keyNumber(table, n))
			if !slices.EqualFunc(got, model[n], func(a, b modelRecord) bool { return a.due == b.due && bytes.Equal(a.value, b.value) }) {
				t.Fatalf("sorted %t, step %d: key %d has %d records that differ from the %d expected", sorted, step, n, len(got), len(model[n]))
			}
			i := random.IntN(max(len(refs), 1))
			switch choice := random.IntN(100); {
			case choice < 35 || len(refs) == 0:
				record, at := modelRecord{now + 1 + random.Int64N(400), someBytes()}, len(refs)
				for sorted && at > 0 && model[n][at-1].due > record.due {
					at--
				}
				table.Add(keyNumber(table, n), record.due, record.value)
				model[n] = slices.Insert(model[n], at, record)
			case choice < 45:
				table.Remove(refs[i])
				model[n] = slices.Delete(model[n], i, i+1)
			case choice < 60:
				table.Update(refs[i])[step%head], model[n][i].value[step%head] = byte(step), byte(step)
			case choice < 75 && len(refs) == 1: // Growing may change the order of records that have yet to be saved.
				more := someBytes()
				table.Append(refs[i], more)
				model[n][i].value = append(model[n][i].value, more...)
			case choice < 80:
				table.Truncate(refs[i], head)
				model[n][i].value = model[n][i].value[:head]
			case choice < 90 && !sorted:
				model[n][i].due = now + 1 + random.Int64N(400)
				table.SetDue(refs[i], model[n][i].due)
			case choice < 97:
				now += grain
				for !table.expire(now, 3, table.Remove) {
					continue
				}
				for n := range model {
					model[n] = slices.DeleteFunc(model[n], func(r modelRecord) bool { return r.due <= now })
				}
			case choice < 98 && step%10 == 0:
				table.repack()
			default:
				if store.save(table, random.IntN(30)); random.IntN(20) == 0 {
					table = store.open(t, shape)
				}
			}
		}
		if table.expire(Never, math.MaxInt, table.Remove); table.count != 0 || table.used != 0 || table.timers.count != 0 {
			t.Errorf("after everything has expired there are %d records, %d bytes and %d timers", table.count, table.used, table.timers.count)
		}
	}
}

func TestSavingCostsWhatChanged(t *testing.T) {
	store := new(disk)
	table := store.open(t, Shape{Head: 8, Grain: 1})
	large := table.Add(keyNumber(table, 0), Never, make([]byte, 1<<20))
	for n := 1; n < 10_000; n++ {
		table.Add(keyNumber(table, n), Never, make([]byte, 100))
	}
	store.save(table, 200)
	table.Update(large)[0]++
	table.Append(large, []byte("more"))
	table.Remove(table.Add(keyNumber(table, 1), 5, make([]byte, 100)))
	if size := store.save(table, 200); size > 40 {
		t.Errorf("a few bytes changed, and %d were saved", size)
	}
}

func TestTimersOfRemovedRecordsDoNotPileUp(t *testing.T) {
	store := new(disk)
	table := store.open(t, Shape{Grain: 1000})
	key := keyNumber(table, 0)
	for n := range int64(1_000_000) {
		if table.Remove(table.Add(key, n, nil)); n%2048 == 0 {
			table.sweep(expiryStep)
			store.save(table, 0)
		}
	}
	if size := (*log)(table).Size(); size > 3<<20 {
		t.Errorf("an empty table takes %d bytes", size)
	}
}

func TestSlotsFitWhatTheyAreFor(t *testing.T) {
	for size := headerSize; size <= maxSlot; size += 1 + size/50 {
		if slot := slotSize(classOf(size)); slot < size || slot > size+max(size/4, slotUnit) || slot%slotUnit != 0 {
			t.Fatalf("%d bytes get a slot of %d", size, slot)
		}
	}
}

func TestInvalidLogIsRefused(t *testing.T) {
	store := new(disk)
	table := store.open(t, Shape{Grain: 1})
	table.Add(keyNumber(table, 0), 5, []byte("value"))
	saved := (*log)(table).AppendAll(nil, 0)
	for size := 1; size < len(saved); size++ {
		store.logs[0] = [][]byte{saved[:size]}
		if _, err := Open(&topology.Task{Host: store, Count: 1}, Shape{Grain: 1}); err == nil {
			t.Errorf("the first %d of %d bytes were accepted", size, len(saved))
		}
	}
}
