package outbox

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/topology"
)

// checkRefusal keeps a faulty courier from sending a batch round for ever, unnoticed.
func checkRefusal(refusal *topology.Refusal, rows int) error {
	if refusal.Parts != nil && len(refusal.Parts) != rows {
		return fmt.Errorf("the sink gave parts for %d of a batch's %d rows", len(refusal.Parts), rows)
	}
	if refusal.Delivered != nil && len(refusal.Delivered) != rows {
		return fmt.Errorf("the sink gave the fate of %d of a batch's %d rows", len(refusal.Delivered), rows)
	}
	splits := refusal.Parts != nil && slices.Min(refusal.Parts) != slices.Max(refusal.Parts)
	if !splits && len(refusal.Rejected) == 0 && !slices.Contains(refusal.Delivered, true) {
		return errors.New("the sink refused a batch without changing it")
	}
	return nil
}

// refuse replaces a batch by its parts and its dead letters. One checkpoint saves the whole change.
func (o *Outbox) refuse(b *batch, refusal *topology.Refusal) {
	o.set.run.Gate.RLock()
	defer o.set.run.Gate.RUnlock()
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	parts := map[int]*batch{}
	index := 0
	for _, frame := range b.frames {
		for row := range frame.Len() {
			number := 0
			if refusal.Parts != nil {
				number = refusal.Parts[index]
			}
			switch {
			case refusal.Rejected[index] != nil:
				o.reject(Rejection{Row: frame.Tuple(row), Reason: refusal.Rejected[index], Again: b.replayed})
			case refusal.Delivered != nil && refusal.Delivered[index]:
				o.component.Meters.Get(meterDelivered).Add(1)
			default:
				if parts[number] == nil {
					parts[number] = o.newPart(b, refusal)
				}
				o.append(parts[number], frame, row, row+1)
			}
			index++
		}
	}
	var replacements []*batch
	for _, number := range slices.Sorted(maps.Keys(parts)) {
		replacements = append(replacements, parts[number])
	}
	at := slices.Index(o.queue, b)
	o.queue = slices.Delete(o.queue, at, at+1)
	o.enqueue(at, replacements...)
	o.retire(b)
}

// newPart returns an empty part of a refused batch. Only a split gives new tokens.
func (o *Outbox) newPart(b *batch, refusal *topology.Refusal) *batch {
	part := &batch{number: b.number, oldest: b.oldest, replayed: b.replayed}
	if refusal.Parts != nil {
		part.token = o.newToken()
	} else {
		part.token = b.token
		part.resent = b.resent || refusal.Delivered != nil
	}
	return part
}
