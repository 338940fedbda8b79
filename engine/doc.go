// Package engine runs a topology, exactly once. Most programs need only [Run] and [Options].
//
// Each task is a goroutine with a short queue of frames. To take a checkpoint the engine pauses the
// spouts, lets the graph drain, notes every position, open batch and change of state, and resumes; the
// writing happens while tuples flow again. A batch is sent only after a checkpoint has saved it, under a
// token that stays with it, so after a crash the same rows are sent under the same token.
//
// The rest of the package is for a program that supervises runs, as the service does: an [Engine] can be watched and
// suspended, a [Keeper] carries things from one run to the next, a [Worker] is one of several runs on a shared state,
// and [Saved] reads a state from outside.
package engine

// The Engine itself only starts a run, takes its checkpoints and ends it. The work is done by the parts under
// internal, none of which knows the Engine. docs/architecture.md has a map of them, and of the words that they use.
