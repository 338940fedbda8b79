package tuple

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestSpareFramesOutlastCollectionsAndGoOnceUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		schema := MustSchema(Field{Name: "id", Type: Int})
		for _, frame := range []*Frame{schema.NewFrame(), schema.NewFrame(), schema.NewFrame()} {
			frame.Release()
		}
		runtime.GC()
		runtime.GC()
		if spare := len(schema.frames.spare); spare != 3 {
			t.Fatalf("%d frames are spare, want 3", spare)
		}
		for range 2 {
			time.Sleep(spareFor)
			schema.NewFrame().Release()
		}
		if spare := len(schema.frames.spare); spare > 2 {
			t.Errorf("%d frames are spare, while one is in use", spare)
		}
	})
}
