// Package engine runs a topology, exactly once.
//
// Each task is a goroutine with a short queue of frames. To take a checkpoint the engine pauses the
// spouts, lets the graph drain, notes every position, open batch and change of state, and resumes; the
// writing happens while tuples flow again. A batch is sent only after a checkpoint has saved it, under a
// token that stays with it, so after a crash the same rows are sent under the same token.
package engine

// Words that the code uses throughout:
//
//	node      a component at run time: its tasks, and what they share
//	wave      a pause of the spouts, in which a barrier passes each task in turn until nothing is in flight
//	cut       the still moment at the end of a wave, which a checkpoint saves
//	outbox    a sink's batches, from their first row until their delivery is saved
//	courier   what delivers them
//	ledger    the lock under which outboxes and dead letters change, so that a cut sees all of a change or none
//	letter    a dead letter
//	tree      a tuple that a spout tracks, with its descendants
//	origin    in event time, the component that first gives tuples a time
//	worker    one of the engines that a topology with shared state is split among
//	exchange  the way between workers
