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
	shared  bool
	blobs   []*Blob
}

// NewDraft returns an empty draft of the checkpoint after last.
func (s *Store) NewDraft(last *Manifest) *Draft {
	return &Draft{shared: s.shared, Manifest: Manifest{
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
