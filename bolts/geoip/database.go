package geoip

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

var fields = [...]tuple.Field{
	{Name: "continent", Type: tuple.String},
	{Name: "country", Type: tuple.String},
	{Name: "country_name", Type: tuple.String},
	{Name: "region", Type: tuple.String},
	{Name: "city", Type: tuple.String},
	{Name: "postal_code", Type: tuple.String},
	{Name: "latitude", Type: tuple.Float},
	{Name: "longitude", Type: tuple.Float},
	{Name: "time_zone", Type: tuple.String},
	{Name: "asn", Type: tuple.Uint},
	{Name: "as_org", Type: tuple.String},
}

// values has one value, or nil, for each of the fields.
type values [len(fields)]any

type place struct {
	Code    string            `maxminddb:"code"`
	ISOCode string            `maxminddb:"iso_code"`
	Names   map[string]string `maxminddb:"names"`
}

type network struct {
	Number       uint64 `maxminddb:"autonomous_system_number"`
	Organization string `maxminddb:"autonomous_system_organization"`
}

// A record is as much as is used of the City, Country, Enterprise, ASN and ISP databases.
type record struct {
	Continent    place   `maxminddb:"continent"`
	Country      place   `maxminddb:"country"`
	Subdivisions []place `maxminddb:"subdivisions"`
	City         place   `maxminddb:"city"`
	Postal       place   `maxminddb:"postal"`
	Location     struct {
		Latitude  *float64 `maxminddb:"latitude"`
		Longitude *float64 `maxminddb:"longitude"`
		TimeZone  string   `maxminddb:"time_zone"`
	} `maxminddb:"location"`
	Traits       network `maxminddb:"traits"`
	Number       uint64  `maxminddb:"autonomous_system_number"`
	Organization string  `maxminddb:"autonomous_system_organization"`
}

func (r *record) values(language string) *values {
	name := func(p place) string { return cmp.Or(p.Names[language], p.Names["en"]) }
	v := values{
		r.Continent.Code, r.Country.ISOCode, name(r.Country), name(append(r.Subdivisions, place{})[0]), name(r.City), r.Postal.Code,
		known(r.Location.Latitude), known(r.Location.Longitude), r.Location.TimeZone,
		cmp.Or(r.Number, r.Traits.Number), cmp.Or(r.Organization, r.Traits.Organization),
	}
	for i, value := range v {
		if value == "" || value == uint64(0) {
			v[i] = nil
		}
	}
	return &v
}

func known(degrees *float64) any {
	if degrees == nil {
		return nil
	}
	return *degrees
}

type databases []*maxminddb.Reader

// load reads the files whole: one that is mapped would crash the process when it is overwritten.
func (b *Bolt) load(context.Context) (*databases, error) {
	var all databases
	var languages []string
	for _, path := range b.Paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, option.Under("paths", err)
		}
		db, err := maxminddb.OpenBytes(content)
		if err != nil {
			return nil, option.Errorf("paths", "%s is not a whole MaxMind DB file (%w); unpack the download, and name the .mmdb file in it", path, err)
		}
		all, languages = append(all, db), append(languages, db.Metadata.Languages...)
	}
	if b.Language != "en" && !slices.Contains(languages, b.Language) {
		return nil, option.Errorf("language", "no file has names in %q; %s", b.Language, suggest.Hint(b.Language, languages))
	}
	return &all, nil
}

// cachedRecords is per task. Networks share their records, so this covers most traffic.
const cachedRecords = 1 << 16

// A finder looks up addresses for one task. Walking a database's tree is quick, and decoding a record is not.
type finder struct {
	databases *databases
	language  string
	decoded   *simplelru.LRU[uint64, *values] // by database and offset
	found     []*values
}

func (f *finder) use(current *databases, language string) {
	if f.databases != current {
		f.databases, f.language = current, language
		f.decoded, _ = simplelru.NewLRU[uint64, *values](cachedRecords, nil) // Only a size below 1 fails.
	}
}

// find returns the values from each database that has the address.
func (f *finder) find(addr netip.Addr) ([]*values, error) {
	f.found = f.found[:0]
	for i, db := range *f.databases {
		if !addr.IsValid() || addr.Is6() && db.Metadata.IPVersion == 4 {
			continue
		}
		result := db.Lookup(addr)
		if !result.Found() && result.Err() == nil {
			continue
		}
		key := uint64(i)<<48 | uint64(result.Offset())
		v, cached := f.decoded.Get(key)
		if !cached || result.Err() != nil {
			var r record
			if err := result.Decode(&r); err != nil {
				return nil, fmt.Errorf("the %s database cannot be read: %w", db.Metadata.DatabaseType, err)
			}
			v = r.values(f.language)
			f.decoded.Add(key, v)
		}
		f.found = append(f.found, v)
	}
	return f.found, nil
}
