package eventtime

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/tuple"
)

// AddTo implements checkpoint.Part.
func (cs *Clocks) AddTo(draft *checkpoint.Draft) {
	for _, c := range cs.all {
		saved := draft.Component(c.component.Name)
		if c.matters {
			saved.EventTime = c.save()
		}
		if last := cs.run.Last.Load().Components[c.component.Name]; last != nil {
			draft.ChangedIf(!reflect.DeepEqual(last.EventTime, saved.EventTime))
		}
	}
}

// Saved implements checkpoint.Part.
func (*Clocks) Saved() {}

func (c *Clock) save() checkpoint.EventTime {
	saved := checkpoint.EventTime{Watermark: max(c.toSave, 0)}
	if c.changesTime {
		saved.Shift = new(c.shift)
	}
	for source, clock := range c.sources {
		saved.Reaches = append(saved.Reaches, checkpoint.Reach{
			Spout: source.Spout, Partition: source.Partition, Time: clock.reached, Leaps: append([]int64(nil), clock.leaps...),
		})
	}
	slices.SortFunc(saved.Reaches, func(a, b checkpoint.Reach) int {
		return cmp.Or(cmp.Compare(a.Spout, b.Spout), cmp.Compare(a.Partition, b.Partition))
	})
	return saved
}

func (c *Clock) restore(saved checkpoint.EventTime) {
	if saved.Shift != nil {
		c.changesTime = true
		c.shift = *saved.Shift
	}
	if c.isOrigin() {
		for _, r := range saved.Reaches {
			source := tuple.Source{Spout: r.Spout, Partition: r.Partition}
			c.sources[source] = &sourceClock{reach: reach{reached: r.Time, leaps: slices.Clone(r.Leaps)}}
		}
	}
	if saved.Watermark == 0 {
		return
	}
	c.hasEmitted = true
	c.given, c.furthest, c.toSave = saved.Watermark, saved.Watermark, saved.Watermark
	for _, task := range c.tasks {
		task.Watermark = saved.Watermark
	}
}
