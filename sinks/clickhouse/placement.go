package clickhouse

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/city"

	"github.com/downspout-go/downspout/tuple"
)

// placedBy starts the name of a sharded batch's last field. The field is a copy of the key, and the rest of
// its name is the placement, so that rows are saved with it and find the same shard under any later config:
//
//	_shard_by UInt32 5be1c3a09f27d846*1 0c4471d2e8ab9035*2
const placedBy = "_shard_by "

var keyType = regexp.MustCompile(`^(?:LowCardinality\()?(U?Int(?:8|16|32|64)|String|IPv4|IPv6)\)?$`)

// A placement deals rows to shards as a Distributed table does: each shard owns as many remainders as its weight.
type placement struct {
	keyType string
	shards  []string // ids
	ends    []uint64 // of each shard's remainders
}

// placementOf returns the placement that frames were saved with, if they have one.
func placementOf(frames []*tuple.Frame) (p placement, placed bool) {
	fields := frames[0].Schema().Fields()
	text, placed := strings.CutPrefix(fields[len(fields)-1].Name, placedBy)
	if !placed {
		return p, false
	}
	p.keyType, text, _ = strings.Cut(text, " ")
	for item := range strings.FieldsSeq(text) {
		id, digits, _ := strings.Cut(item, "*")
		weight, _ := strconv.Atoi(digits) // fieldName wrote it.
		p.add(id, weight)
	}
	return p, len(p.shards) > 0
}

func (p *placement) add(shard string, weight int) {
	p.shards, p.ends = append(p.shards, shard), append(p.ends, p.total()+uint64(max(weight, 1)))
}

func (p *placement) total() uint64 {
	if len(p.ends) == 0 {
		return 0
	}
	return p.ends[len(p.ends)-1]
}

func (p *placement) fieldName() string {
	name, start := placedBy+p.keyType, uint64(0)
	for i, end := range p.ends {
		name, start = fmt.Sprintf("%s %s*%d", name, p.shards[i], end-start), end
	}
	return name
}

// deal returns the rows of each shard. Saved batches depend on its results staying as they are.
func (p *placement) deal(keys *tuple.Column) [][]int32 {
	number := func(row int) uint64 { return uint64(uint32(keys.Uints()[row])) } // The server widens to 32 bits only.
	switch p.keyType {
	case "Int64", "UInt64":
		number = func(row int) uint64 { return keys.Uints()[row] }
	case "String":
		number = func(row int) uint64 { return city.CH64(keys.Bytes(row)) }
	case "IPv4":
		number = func(row int) uint64 { return uint64(binary.BigEndian.Uint32(keys.Addrs()[row][12:])) }
	case "IPv6":
		number = func(row int) uint64 { return city.CH64(keys.Addrs()[row][:]) }
	}
	rows, total := make([][]int32, len(p.shards)), p.total()
	for row := range keys.Len() {
		shard, _ := slices.BinarySearch(p.ends, number(row)%total+1)
		rows[shard] = append(rows[shard], int32(row))
	}
	return rows
}
