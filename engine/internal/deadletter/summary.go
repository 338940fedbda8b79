package deadletter

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// maxGroups bounds a summary when a bolt of the user's puts unquoted values into its reasons.
const maxGroups = 1000

// A Summary counts letters by component and cause. The zero Summary is ready.
type Summary struct{ groups map[[2]string]*Group }

// A Group is the letters of one component that have one cause.
type Group struct {
	Component string    `json:"component"`
	Cause     string    `json:"cause"`
	Count     int       `json:"count"`
	First     time.Time `json:"first"`
	Last      time.Time `json:"last"`
	Example   Letter    `json:"-"`
}

// Add counts a letter.
func (s *Summary) Add(letter Letter) {
	s.add(Group{Component: letter.Component, Cause: letter.Cause(), Count: 1, First: letter.Time, Last: letter.Time, Example: letter})
}

// Merge counts the letters of another summary too.
func (s *Summary) Merge(other *Summary) {
	for _, group := range other.groups {
		s.add(*group)
	}
}

func (s *Summary) add(more Group) {
	if s.groups == nil {
		s.groups = map[[2]string]*Group{}
	}
	if len(s.groups) >= maxGroups && s.groups[more.key()] == nil {
		more.Cause = "(other causes)"
	}
	group := s.groups[more.key()]
	if group == nil {
		s.groups[more.key()] = &more
		return
	}
	group.Count += more.Count
	if more.First.Before(group.First) {
		group.First = more.First
	}
	if more.Last.After(group.Last) {
		group.Last = more.Last
	}
}

func (g Group) key() [2]string { return [2]string{g.Component, g.Cause} }

// DropExamples frees the memory of the examples, each of which may hold megabytes.
func (s *Summary) DropExamples() {
	for _, group := range s.groups {
		group.Example = Letter{}
	}
}

// Groups returns the groups, largest first.
func (s *Summary) Groups() []*Group {
	return slices.SortedFunc(maps.Values(s.groups), func(a, b *Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Component, b.Component), cmp.Compare(a.Cause, b.Cause))
	})
}
