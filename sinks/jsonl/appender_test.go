package jsonl

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func batchOf(token string, ids ...int64) topology.Batch {
	batch, schema := topology.Batch{Token: token}, tuple.MustSchema(tuple.Field{Name: "id", Type: tuple.Int})
	for _, id := range ids {
		frame := schema.NewFrame()
		frame.Column(0).AppendInt(id)
		frame.EndRow(tuple.NoParent)
		batch.Frames = append(batch.Frames, frame)
	}
	return batch
}

func TestABatchCutOffAtAnyByteIsFinishedAndNotRepeated(t *testing.T) {
	const first, all = "{\"id\":1}\n", "{\"id\":1}\n{\"id\":1}\n{\"id\":22}\n"
	for size := len(first); size <= len(all); size++ {
		dir := t.TempDir()
		path := filepath.Join(dir, "out.jsonl")
		deliver := func(batch topology.Batch) {
			if err := newAppender(path, &topology.Task{Dir: dir}).Deliver(t.Context(), batch); err != nil {
				t.Fatal(err)
			}
		}
		deliver(batchOf("a", 1))
		deliver(batchOf("b", 1, 22))
		if err := os.Truncate(path, int64(size)); err != nil {
			t.Fatal(err)
		}
		deliver(batchOf("b", 1, 22))
		if got, _ := os.ReadFile(path); string(got) != all {
			t.Errorf("cut at %d: the file is %q", size, got)
		}
	}
}

func TestABatchStartsOnALineOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out.jsonl")
	if err := os.WriteFile(path, []byte(`{"id":0}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := newAppender(path, &topology.Task{Dir: dir}).Deliver(t.Context(), batchOf("a", 1)); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != "{\"id\":0}\n{\"id\":1}\n" {
		t.Errorf("the file is %q", got)
	}
}

func TestAWholeWindowOfBatchesMayComeAgain(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out.jsonl")
	for _, from := range []int{0, 2} {
		for id := from; id < remembered+2; id++ {
			if err := newAppender(path, &topology.Task{Dir: dir}).Deliver(t.Context(), batchOf(strconv.Itoa(id), int64(id))); err != nil {
				t.Fatal(err)
			}
		}
	}
	if got, _ := os.ReadFile(path); bytes.Count(got, []byte("\n")) != remembered+2 {
		t.Errorf("the file is %q", got)
	}
}

func TestACopyThatTakesOverKnowsTheBatchesOfTheLast(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.jsonl")
	first, second := t.TempDir(), t.TempDir()
	for _, step := range []struct {
		task  topology.Task
		batch topology.Batch
	}{
		{topology.Task{Dir: first}, batchOf("a", 1)}, // It notes the token where the first release did.
		{topology.Task{Dir: first, Shared: true}, batchOf("a", 1)},
		{topology.Task{Dir: first, Shared: true}, batchOf("b", 2, 3)},
		{topology.Task{Dir: first, Shared: true, Worker: 1}, batchOf("c", 4)},
		{topology.Task{Dir: second, Shared: true}, batchOf("a", 1)},
		{topology.Task{Dir: second, Shared: true}, batchOf("b", 2, 3)},
		{topology.Task{Dir: second, Shared: true, Worker: 1}, batchOf("c", 4)},
	} {
		if err := newAppender(path, &step.task).Deliver(t.Context(), step.batch); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n{\"id\":4}\n" {
		t.Errorf("the file is %q", got)
	}
}
