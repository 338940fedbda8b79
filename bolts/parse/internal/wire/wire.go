// Package wire reads the values of Protobuf's fields.
package wire

import "google.golang.org/protobuf/encoding/protowire"

// Consume reads one value of a wire type, which is a number or else bytes. The size is negative if that fails.
func Consume(field protowire.Number, wire protowire.Type, data []byte) (number uint64, bytes []byte, size int) {
	switch wire {
	case protowire.VarintType:
		number, size = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		number, size = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var word uint32
		word, size = protowire.ConsumeFixed32(data)
		number = uint64(word)
	case protowire.BytesType:
		bytes, size = protowire.ConsumeBytes(data)
	case protowire.StartGroupType:
		bytes, size = protowire.ConsumeGroup(field, data)
	default:
		size = -1
	}
	return number, bytes, size
}
