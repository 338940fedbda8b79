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
	Example   Letter    `json:"example"`
}

// Add counts a letter.
func (s *Summary) Add(letter Letter) {
	if s.groups == nil {
		s.groups = map[[2]string]*Group{}
	}
	cause := letter.Cause()
	if len(s.groups) >= maxGroups && s.groups[[2]string{letter.Component, cause}] == nil {
		cause = "(other causes)"
	}
	key := [2]string{letter.Component, cause}
	if s.groups[key] == nil {
		s.groups[key] = &Group{Component: letter.Component, Cause: cause, First: letter.Time, Example: letter}
	}
	group := s.groups[key]
	group.Count++
	if letter.Time.Before(group.First) {
		group.First = letter.Time
	}
	if letter.Time.After(group.Last) {
		group.Last = letter.Time
	}
}

// Groups returns the groups, largest first.
func (s *Summary) Groups() []*Group {
	return slices.SortedFunc(maps.Values(s.groups), func(a, b *Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Component, b.Component), cmp.Compare(a.Cause, b.Cause))
	})
}
