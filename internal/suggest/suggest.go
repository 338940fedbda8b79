// Package suggest finds what a misspelt name was meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that is closest to name, or "" if none is close.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name)
	best, bestDistance := "", len(name)/3+2
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(name, lower)
		if len(name) > 3 && len(lower) > 3 && (strings.Contains(lower, name) || strings.Contains(name, lower)) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < len(name) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Hint ends an error about an unknown name with the nearest known one, or else with all of them.
func Hint(name string, known []string) string {
	if nearest := Nearest(name, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(known) == 0 {
		return "there are none"
	}
	return "choose from " + strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", ")
}
