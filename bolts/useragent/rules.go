package useragent

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"github.com/ua-parser/uap-go/uaparser"
)

// rules are the library's, in its order. It tries over a thousand regular expressions on each header; here one is
// tried only if the header has a word that it needs, which gives the same result many times sooner.
type rules struct {
	browsers []rule[uaparser.UserAgent]
	systems  []rule[uaparser.Os]
	devices  []rule[uaparser.Device]
}

type rule[T any] struct {
	needs []string // one of them, folded; none if nothing is known
	match func(header string, result *T)
}

var loadRules = sync.OnceValues(func() (*rules, error) {
	parser, err := uaparser.New()
	if err != nil {
		return nil, err
	}
	r := new(rules)
	for _, p := range parser.UA {
		r.browsers = append(r.browsers, newRule(p.Reg, p.Match))
	}
	for _, p := range parser.OS {
		r.systems = append(r.systems, newRule(p.Reg, p.Match))
	}
	for _, p := range parser.Device {
		r.devices = append(r.devices, newRule(p.Reg, p.Match))
	}
	return r, nil
})

func newRule[T any](pattern *regexp.Regexp, match func(string, *T)) rule[T] {
	tree, _ := syntax.Parse(pattern.String(), syntax.Perl) // It has been compiled once.
	return rule[T]{needs(tree), match}
}

func fold(text string) string { return strings.ToLower(strings.ToUpper(text)) }

// needs returns words of which every match of a pattern has at least one.
func needs(pattern *syntax.Regexp) (words []string) {
	switch pattern.Op {
	case syntax.OpLiteral:
		return []string{fold(string(pattern.Rune))}
	case syntax.OpCapture, syntax.OpPlus:
		return needs(pattern.Sub[0])
	case syntax.OpAlternate:
		for _, branch := range pattern.Sub {
			own := needs(branch)
			if own == nil {
				return nil
			}
			words = append(words, own...)
		}
	case syntax.OpConcat:
		for _, part := range pattern.Sub {
			if own := needs(part); rarity(own) > rarity(words) {
				words = own
			}
		}
	}
	return words
}

// common has the words of most headers, which rule little out.
const common = "mozilla/5.0 (windows nt; linux; android; build/) applewebkit/ (khtml, like gecko) version/ chrome/ mobile safari/"

// rarity is the length of the shortest word, or 1 for a common one.
func rarity(words []string) int {
	least := 0
	for i, word := range words {
		size := len(word) + 1
		if strings.Contains(common, strings.TrimSpace(word)) {
			size = 1
		}
		if i == 0 || size < least {
			least = size
		}
	}
	return least
}

// A haystack is a folded header with the pairs of bytes in it, which rule out most words at their first letters.
type haystack struct {
	text  string
	pairs [1 << 12]bool
}

func pair(text string, end int) int { return int(text[end-1]&63)<<6 | int(text[end]&63) }

func newHaystack(header string) *haystack {
	h := &haystack{text: fold(header)}
	for i := 1; i < len(h.text); i++ {
		h.pairs[pair(h.text, i)] = true
	}
	return h
}

func (h *haystack) has(word string) bool {
	for i := 1; i < len(word); i++ {
		if !h.pairs[pair(word, i)] {
			return false
		}
	}
	return strings.Contains(h.text, word)
}

func (r *rules) parse(header string) (uaparser.UserAgent, uaparser.Os, uaparser.Device) {
	folded := newHaystack(header)
	return first(r.browsers, header, folded, func(b *uaparser.UserAgent) string { return b.Family }),
		first(r.systems, header, folded, func(s *uaparser.Os) string { return s.Family }),
		first(r.devices, header, folded, func(d *uaparser.Device) string { return d.Family })
}

// first returns the result of the first rule that names a family.
func first[T any](rules []rule[T], header string, folded *haystack, family func(*T) string) (result T) {
	for _, r := range rules {
		if r.needs == nil || slices.ContainsFunc(r.needs, folded.has) {
			if r.match(header, &result); family(&result) != "" {
				break
			}
		}
	}
	return result
}
