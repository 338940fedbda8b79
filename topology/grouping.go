package topology

import (
	"github.com/downspout-go/downspout/tuple"
)

// A Grouping decides which of a bolt's tasks get each tuple of a stream.
type Grouping struct {
	Kind   GroupingKind
	Fields []string
	// NewChooser makes a custom grouping's Chooser, once for each sending task.
	NewChooser func(tasks int) Chooser
}

// A Chooser appends to chosen the tasks, numbered from 0, that get t.
type Chooser func(t tuple.Tuple, chosen []int) []int

// GroupingKind is a grouping's name in a config.
type GroupingKind string

// The kinds of grouping.
const (
	KindLocalOrShuffle GroupingKind = "local_or_shuffle"
	KindShuffle        GroupingKind = "shuffle"
	KindFields         GroupingKind = "fields"
	KindPartialKey     GroupingKind = "partial_key"
	KindAll            GroupingKind = "all"
	KindGlobal         GroupingKind = "global"
	KindNone           GroupingKind = "none"
	KindDirect         GroupingKind = "direct"
	KindCustom         GroupingKind = "custom"
)

// LocalOrShuffle hands whole frames to the task with the least waiting. It is the cheapest grouping.
func LocalOrShuffle() Grouping { return Grouping{Kind: KindLocalOrShuffle} }

// Shuffle spreads each sender's tuples evenly, to within one.
func Shuffle() Grouping { return Grouping{Kind: KindShuffle} }

// Fields sends tuples with the same values in the named fields to the same task.
func Fields(names ...string) Grouping { return Grouping{Kind: KindFields, Fields: names} }

// PartialKey gives each key two tasks, and picks the one that the sender has used less. It evens out hot keys.
func PartialKey(names ...string) Grouping { return Grouping{Kind: KindPartialKey, Fields: names} }

// All sends every tuple to every task.
func All() Grouping { return Grouping{Kind: KindAll} }

// Global sends every tuple to the lowest task.
func Global() Grouping { return Grouping{Kind: KindGlobal} }

// None leaves the choice to the engine, which does as LocalOrShuffle does.
func None() Grouping { return Grouping{Kind: KindNone} }

// Direct lets the sender name the task. The stream must be declared direct.
func Direct() Grouping { return Grouping{Kind: KindDirect} }

// Custom lets a Chooser decide. Fields names the fields that it reads.
func Custom(newChooser func(tasks int) Chooser, fields ...string) Grouping {
	return Grouping{Kind: KindCustom, Fields: fields, NewChooser: newChooser}
}
