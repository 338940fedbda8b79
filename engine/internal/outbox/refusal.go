package outbox

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/topology"
)

// checkRefusal keeps a faulty courier from sending a batch round for ever, unnoticed.
func checkRefusal(refusal *topology.Refusal, b *batch) error {
	if refusal.Parts != nil && len(refusal.Parts) != b.rows {
		return fmt.Errorf("the sink gave parts for %d of a batch's %d rows", len(refusal.Parts), b.rows)
	}
	if refusal.Delivered != nil && len(refusal.Delivered) != b.rows {
		return fmt.Errorf("the sink gave the fate of %d of a batch's %d rows", len(refusal.Delivered), b.rows)
	}
	isWrong := func(stall topology.Stall) bool {
		untried := stall.Err == nil && stall.Destination == b.waitsFor
		return untried || stall.Destination == "" || len(stall.Rows) == 0 || refusal.Parts != nil
	}
	if slices.ContainsFunc(refusal.Stalls, isWrong) {
		return errors.New("the sink gave a stall that has no destination, rows or cause, or that comes with parts")
	}
	splits := refusal.Parts != nil && slices.Min(refusal.Parts) != slices.Max(refusal.Parts)
	if !splits && len(refusal.Rejected)+len(refusal.Stalls) == 0 && !slices.Contains(refusal.Delivered, true) {
		return errors.New("the sink refused a batch without changing it")
	}
	return nil
}

// refuse replaces a batch by its parts and its dead letters. One checkpoint saves the whole change.
func (o *Outbox) refuse(b *batch, refused attempt) {
	o.set.run.Gate.RLock()
	defer o.set.run.Gate.RUnlock()
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	stalls := refused.refusal.Stalls
	again := slices.IndexFunc(stalls, func(stall topology.Stall) bool { return stall.Destination == b.waitsFor })
	if again >= 0 && len(stalls[again].Rows) == b.rows {
		o.putBack(b)
		o.rest(stalls[again], refused)
		return
	}
	parts, stalled := o.divide(b, refused.refusal)
	if b.waitsFor != "" {
		o.setAside(true, parts...)
	} else {
		o.enqueue(slices.Index(o.queue, b)+1, parts...)
	}
	for i, stall := range stalls {
		o.setAside(i == again, stalled[i])
		if stall.Err != nil && (i == again || !o.sidings[stall.Destination].busy) {
			o.rest(stall, refused)
		}
	}
	if b.waitsFor != "" && again < 0 {
		o.resume(b.waitsFor)
	}
	o.retire(b)
	o.askForCheckpoint()
}

// divide makes dead letters of the rejected rows. It returns the batches that the other undelivered rows make up:
// the parts, and one for each stall.
func (o *Outbox) divide(b *batch, refusal *topology.Refusal) (parts, stalled []*batch) {
	homes := make([]*batch, b.rows)
	for _, stall := range refusal.Stalls {
		part := b.newPart(b.token)
		part.waitsFor = stall.Destination
		part.resent = b.resent || stall.Err != nil
		for _, row := range stall.Rows {
			homes[row] = part
		}
		stalled = append(stalled, part)
	}
	numbered := map[int]*batch{}
	index := 0
	for _, frame := range b.frames {
		for row := range frame.Len() {
			switch {
			case homes[index] != nil:
				o.append(homes[index], frame, row, row+1)
			case refusal.Rejected[index] != nil:
				o.reject(Rejection{Row: frame.Tuple(row), Reason: refusal.Rejected[index], Again: b.replayed})
			case refusal.Delivered != nil && refusal.Delivered[index]:
				o.component.Meters.Get(meterDelivered).Add(1)
			default:
				o.append(o.partFor(index, b, refusal, numbered), frame, row, row+1)
			}
			index++
		}
	}
	for _, number := range slices.Sorted(maps.Keys(numbered)) {
		parts = append(parts, numbered[number])
	}
	return parts, stalled
}

// partFor returns the part of a refused batch that takes a row, and adds it to parts if it is new. Only a split
// gives new tokens.
func (o *Outbox) partFor(row int, b *batch, refusal *topology.Refusal, parts map[int]*batch) *batch {
	if refusal.Parts != nil {
		number := refusal.Parts[row]
		if parts[number] == nil {
			parts[number] = b.newPart(o.newToken())
		}
		return parts[number]
	}
	if parts[0] == nil {
		parts[0] = b.newPart(b.token)
		parts[0].resent = b.resent || refusal.Delivered != nil
	}
	return parts[0]
}

func (b *batch) newPart(token string) *batch {
	return &batch{token: token, number: b.number, oldest: b.oldest, replayed: b.replayed, waitsFor: b.waitsFor}
}
