package checkpoint

import (
	"cmp"
	"fmt"

	"github.com/downspout-go/downspout/topology"
)

// A DamageReport is given the errors from reading a component's records, and what each would cost. If it
// returns nil, the record is skipped.
type DamageReport func(component string, err error, lost string) error

// An heir builds a worker's first checkpoint from those of an earlier number of workers.
type heir struct {
	worker, workers int
	draft           *Draft
	report          DamageReport
}

func (s *Store) inherit(sources []*Store, manifests []*Manifest, worker, workers int, report DamageReport) error {
	s.lastID.Store(s.epoch)
	h := heir{worker: worker, workers: workers, report: report, draft: s.NewDraft(&Manifest{StateID: NewID(), Ran: true})}
	h.draft.Stopped = true
	for from, manifest := range manifests {
		for name, saved := range manifest.Components {
			if h.draft.Components[name] == nil {
				h.draft.Components[name] = &Component{Positions: map[string]topology.Position{}, States: map[string]State{}}
			}
			if err := h.take(name, saved, sources[from], from); err != nil {
				return err
			}
		}
	}
	if err := h.copyLetters(s, sources, manifests); err != nil {
		return err
	}
	s.live = map[string]bool{}
	return s.Save(h.draft)
}

// take adds this worker's share of what an earlier one saved. What is not divided by key goes whole to one heir.
func (h *heir) take(component string, saved *Component, source *Store, from int) error {
	into := h.draft.Components[component]
	// Every worker gets every position, and its spout forgets those that are not its own.
	for key, position := range saved.Positions {
		if old, found := into.Positions[key]; !found || position.Offset > old.Offset {
			into.Positions[key] = position
		}
	}
	into.Watermark = min(cmp.Or(into.Watermark, saved.Watermark), cmp.Or(saved.Watermark, into.Watermark))
	isHeir, blob := from%h.workers == h.worker, h.draft.NewBlob()
	for _, held := range saved.Held {
		if isHeir {
			record, err := source.Read(held.Record)
			if err == nil {
				held.Record = blob.Add(record)
				into.Held = append(into.Held, held)
			} else if err := h.report(component, err, fmt.Sprintf("up to %d held tuples", held.Rows)); err != nil {
				return err
			}
		}
	}
	for name, state := range saved.States {
		share := State{Layout: state.Layout, Placement: state.Placement, Since: make([]uint64, topology.KeyGroups), Records: into.States[name].Records}
		for record := range source.ReadAll(state.Records) {
			var kept []byte
			err := source.VisitGroups(state, record, func(group int, data []byte) error {
				if state.Placement == ByKey && topology.Owner(group, h.workers) == h.worker || state.Placement != ByKey && isHeir {
					kept = AppendGroup(kept, group, func(dst []byte, _ int) []byte { return append(dst, data...) })
				}
				return nil
			})
			if err != nil {
				if err := h.report(component, err, fmt.Sprintf("some changes to the state %q", name)); err != nil {
					return err
				}
			}
			if len(kept) > 0 {
				share.Records = append(share.Records, blob.Add(kept))
			}
		}
		if len(share.Records) > 0 {
			into.States[name] = share
		}
	}
	return nil
}

// copyLetters numbers the inherited dead letters afresh. Those that their stream has emitted come first, so
// that one position still divides them from the rest.
func (h *heir) copyLetters(into *Store, sources []*Store, manifests []*Manifest) error {
	var copied uint64
	for _, emitted := range []bool{true, false} {
		for from := h.worker; from < len(sources); from += h.workers {
			files, err := sources[from].LetterFiles(manifests[from])
			for _, file := range files {
				if (file.ID <= manifests[from].lettersEmitted()) != emitted || err != nil {
					continue
				}
				var data []byte
				if data, err = sources[from].blobs.Get(file.path(), 0, Whole); err == nil {
					copied++
					err = into.blobs.Put(letterFileOf(copied).path(), Parts(data))
				}
			}
			if err != nil {
				return err
			}
		}
		for _, component := range h.draft.Components {
			if _, streams := component.Positions[LetterPosition]; streams && emitted {
				component.Positions[LetterPosition] = topology.Position{Offset: int64(copied)}
			}
		}
	}
	return nil
}

func (m *Manifest) lettersEmitted() (through uint64) {
	for _, component := range m.Components {
		through = max(through, uint64(component.Positions[LetterPosition].Offset))
	}
	return through
}
