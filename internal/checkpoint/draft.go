package checkpoint

// A Part is a piece of the engine that has something to save.
type Part interface {
	// AddTo adds the part to a draft, while no tuple moves. It must be quick, and leave the writing to the store.
	AddTo(draft *Draft)
	// Saved says that the draft is durable. Tuples are moving again by then. No draft is made before this call.
	Saved()
}

// A Draft is a checkpoint that is not saved yet. It borrows the bytes of its records until then.
type Draft struct {
	Manifest
	// Letters are the dead letters that are new in this checkpoint.
	Letters Letters
	changed bool
	blobs   []*Blob
}

// NewDraft returns an empty draft of the checkpoint after last.
func (s *Store) NewDraft(last *Manifest) *Draft {
	return &Draft{Manifest: Manifest{
		Version: Version, StateID: last.StateID, ID: s.lastID.Add(1), Void: last.Void, Ran: last.Ran,
		Components: map[string]*Component{},
	}}
}

// Component returns the place where a component's things go.
func (d *Draft) Component(name string) *Component {
	if d.Components[name] == nil {
		d.Components[name] = new(Component)
	}
	return d.Components[name]
}

// ChangedIf notes whether a part differs from the last checkpoint.
func (d *Draft) ChangedIf(differs bool) { d.changed = d.changed || differs }

// Changed reports whether the draft is worth saving.
func (d *Draft) Changed() bool { return d.changed }

// A Blob gathers records that will be needed for about as long as each other.
type Blob struct {
	next    Ref
	records []record
}

type record struct {
	ref   *Ref
	parts [][]byte
}

// NewBlob adds a blob to the draft. An empty one is not written.
func (d *Draft) NewBlob() *Blob {
	blob := &Blob{next: Ref{Checkpoint: d.ID, Blob: len(d.blobs)}}
	d.blobs = append(d.blobs, blob)
	return blob
}

// Add adds the record made of parts. Its checksum is left to Save, to keep the engine's pause short.
func (b *Blob) Add(parts ...[]byte) *Ref {
	ref := b.next
	for _, part := range parts {
		ref.Size += len(part)
	}
	b.next.Offset += int64(ref.Size)
	b.records = append(b.records, record{&ref, parts})
	return &ref
}

// NewAheadBlob returns a blob for [Store.WriteAhead].
func (s *Store) NewAheadBlob() *Blob { return &Blob{next: Ref{Checkpoint: s.lastID.Add(1)}} }

// WriteAhead writes records now, so that their memory can go. The next draft must refer to them, and must not be
// made before this returns. After a crash before that draft is saved, they are removed.
func (s *Store) WriteAhead(blob *Blob) error { return s.saveBlob(blob) }
