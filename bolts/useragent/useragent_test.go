package useragent

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"

	"github.com/ua-parser/uap-go/uaparser"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/topologytest"
)

const webKit = "AppleWebKit/537.36 (KHTML, like Gecko) "

var clients = [][2]string{
	{"Mozilla/5.0 (Windows NT 10.0; Win64; x64) " + webKit + "Chrome/131.0.0.0 Safari/537.36 Edg/131.0.0.0", "Edge|131|Windows|10|||desktop|false"},
	{"Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) " + webKit + "Version/17.5 Mobile/15E148 Safari/604.1", "Mobile Safari|17|iOS|17|iPhone|Apple|mobile|false"},
	{"Mozilla/5.0 (Linux; Android 13; SM-X700) " + webKit + "Chrome/120.0.0.0 Safari/537.36", "Chrome|120|Android|13|SM-X700||tablet|false"},
	{"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "Firefox|128|Linux||||desktop|false"},
	{"Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "Googlebot|2|||||bot|true"},
	{"curl/8.5.0", "curl|8|||||bot|true"},
	{"Go-http-client/2.0", "Go-http-client|2|||||bot|true"},
	{"python-requests/2.32.3", "Python Requests|2|||||bot|true"},
	{"kube-probe/1.31", "||||||bot|true"},
	{"\xff\xfe" + strings.Repeat("?", 100_000), "|||||||false"},
	{"-", "|||||||"},
}

func TestClients(t *testing.T) {
	var lines []string
	for _, client := range slices.Repeat(clients, 2) {
		lines = append(lines, "1 "+client[0])
	}
	for cache, misses := range map[int]int{100: len(clients), 2: len(lines)} {
		p := bolttest.New(topologytest.Messages(lines...), "$status $http_user_agent", &Bolt{Cache: cache})
		run := topologytest.Run(t, p.Topology)
		if got := run.Meter(bolttest.Name, "cache_misses_total"); got != int64(misses) || p.Sink.Len() != len(lines) {
			t.Fatalf("a cache of %d missed %d times, for %d rows", cache, got, p.Sink.Len())
		}
		for i, row := range p.Sink.Tuples() {
			var got []string
			for _, field := range fields {
				got = append(got, row.String("ua_"+field.Name))
			}
			if client := clients[i%len(clients)]; strings.Join(got, "|") != client[1] {
				t.Errorf("%.120s\ngot  %s\nwant %s", client[0], strings.Join(got, "|"), client[1])
			}
		}
	}
}

// spell returns some text that a pattern may match.
func spell(random *rand.Rand, pattern *syntax.Regexp) (text string) {
	switch pattern.Op {
	case syntax.OpLiteral:
		if pattern.Flags&syntax.FoldCase != 0 && random.IntN(2) == 0 {
			return strings.ToLower(string(pattern.Rune))
		}
		return string(pattern.Rune)
	case syntax.OpCharClass:
		return string(pattern.Rune[random.IntN(len(pattern.Rune))])
	case syntax.OpAlternate:
		return spell(random, pattern.Sub[random.IntN(len(pattern.Sub))])
	case syntax.OpStar, syntax.OpQuest:
		return strings.Repeat(spell(random, pattern.Sub[0]), random.IntN(2))
	case syntax.OpRepeat:
		return strings.Repeat(spell(random, pattern.Sub[0]), pattern.Min)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "x"
	}
	for _, part := range pattern.Sub {
		text += spell(random, part)
	}
	return text
}

func TestNoRuleIsSkippedThatWouldMatch(t *testing.T) {
	parser, err := uaparser.New()
	if err != nil {
		t.Fatal(err)
	}
	random, matched := rand.New(rand.NewPCG(1, 2)), 0
	check := func(pattern *regexp.Regexp) {
		tree, _ := syntax.Parse(pattern.String(), syntax.Perl)
		words := needs(tree)
		for range 10 {
			header := spell(random, tree)
			if words == nil || !pattern.MatchString(header) {
				continue
			}
			if matched++; !slices.ContainsFunc(words, newHaystack(header).has) {
				t.Errorf("%s matches %q, which has none of %q", pattern, header, words)
			}
		}
	}
	for _, p := range parser.UA {
		check(p.Reg)
	}
	for _, p := range parser.OS {
		check(p.Reg)
	}
	for _, p := range parser.Device {
		check(p.Reg)
	}
	if matched < 10_000 {
		t.Errorf("only %d headers matched their rule", matched)
	}
}

func TestMistakes(t *testing.T) {
	bolttest.Combined(&Bolt{Field: "status"}).IsRefused(t, "name a field that holds text")
}

func BenchmarkNewHeader(b *testing.B) {
	r, err := loadRules()
	if err != nil {
		b.Fatal(err)
	}
	for i := 0; b.Loop(); i++ {
		r.describe(fmt.Sprint(clients[i%4][0], i))
	}
}
