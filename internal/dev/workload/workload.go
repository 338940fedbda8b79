// Package workload makes up access logs for the demo, the benchmark and the tests. An event depends
// only on the seed and its id, so a checker can make any of them again.
package workload

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

// LinesPerSecond is the pace of log time.
const LinesPerSecond = 1000

// Users is how many there are. They are named u0, u1 and so on.
const Users = 100_000

var epoch = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)

// An Event is one request.
type Event struct {
	ID         uint64
	Time       time.Time
	RemoteAddr netip.Addr
	UserID     string
	Method     string
	URI        string
	Protocol   string
	Status     uint16
	Bytes      uint64
	Referer    string // "-" if there is none
	UserAgent  string
	Millis     uint32 // the request time
}

// A Workload is a numbered series of events. It is safe for concurrent use.
type Workload struct {
	seed                           uint64
	users, paths, referers, agents zipf
}

// New returns the workload of a seed.
func New(seed uint64) *Workload {
	sections := []string{"search", "products", "api/v2/orders", "static/js/chunk", "blog/posts", "images/catalog", "account", "cart"}
	sites := []string{"www.example.com/products", "search.example.org/results", "news.example.net/story", "m.example.com/category"}
	return &Workload{
		seed:  seed,
		users: newZipf(Users, func(i int) string { return fmt.Sprintf("u%d", i) }),
		paths: newZipf(50_000, func(i int) string { return fmt.Sprintf("/%s/%d", sections[i%len(sections)], i) }),
		referers: newZipf(5_000, func(i int) string {
			if i == 0 {
				return "-"
			}
			return fmt.Sprintf("https://%s/%d", sites[i%len(sites)], i)
		}),
		agents: newZipf(2_000, userAgent),
	}
}

func userAgent(i int) string {
	forms := []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.%d.0 Safari/537.36",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/%d.%d Mobile/15E148 Safari/604.1",
		"Mozilla/5.0 (Linux; Android 14; Pixel 8) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.%d.0 Mobile Safari/537.36",
		"Mozilla/5.0 (X11; Linux x86_64; rv:%d.0) Gecko/20100101 Firefox/%d.0",
		"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.%d.0 Safari/537.36",
	}
	return fmt.Sprintf(forms[i%len(forms)], 140-i%40, 4000+i)
}

var (
	methods   = []string{"GET", "GET", "GET", "GET", "GET", "GET", "GET", "POST", "POST", "PUT"}
	protocols = []string{"HTTP/1.1", "HTTP/1.1", "HTTP/2.0"}
	statuses  = append(slices.Repeat([]uint16{200}, 40), 204, 301, 302, 304, 304, 304, 403, 404, 404, 500)
)

// Event returns the event with an id.
func (w *Workload) Event(id uint64) Event {
	// Neighbouring seeds start a PCG off alike, so the id is spread first.
	random := rand.New(rand.NewPCG(w.seed, (id+1)*0x9e3779b97f4a7c15))
	user := w.users.draw(random)
	addr := uint32(user+1) * 2654435761
	event := Event{
		ID:         id,
		Time:       epoch.Add(time.Duration(id/LinesPerSecond) * time.Second),
		RemoteAddr: netip.AddrFrom4([4]byte{byte(1 + addr>>24%223), byte(addr >> 16), byte(addr >> 8), byte(addr)}),
		UserID:     w.users.values[user],
		Method:     methods[random.IntN(len(methods))],
		URI:        w.paths.values[w.paths.draw(random)],
		Protocol:   protocols[random.IntN(len(protocols))],
		Status:     statuses[random.IntN(len(statuses))],
		Bytes:      random.Uint64N(100_000),
		Referer:    w.referers.values[w.referers.draw(random)],
		UserAgent:  w.agents.values[w.agents.draw(random)],
		Millis:     uint32(1 + random.ExpFloat64()*80),
	}
	if random.IntN(3) == 0 {
		event.URI += fmt.Sprintf("?page=%d", 1+random.IntN(20))
	}
	return event
}

// Events returns the events from one id up to another.
func (w *Workload) Events(from, to int) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for id := from; id < to && yield(w.Event(uint64(id))); {
			id++
		}
	}
}

// Lines returns those events in a shape. Each line is valid until the next.
func (w *Workload) Lines(shape Shape, from, to int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var line []byte
		for event := range w.Events(from, to) {
			if line = shape.Append(line[:0], event); !yield(line) {
				return
			}
		}
	}
}

// A zipf draws its nth value in proportion to 1/n^1.1.
type zipf struct {
	values     []string
	cumulative []float64
}

func newZipf(size int, value func(i int) string) zipf {
	var z zipf
	total := 0.0
	for i := range size {
		total += math.Pow(float64(i+1), -1.1)
		z.values, z.cumulative = append(z.values, value(i)), append(z.cumulative, total)
	}
	return z
}

func (z zipf) draw(random *rand.Rand) int {
	i, _ := slices.BinarySearch(z.cumulative, random.Float64()*z.cumulative[len(z.cumulative)-1])
	return i
}
