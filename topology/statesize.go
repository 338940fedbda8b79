package topology

import "reflect"

// referredSize estimates the memory that a value refers to, beyond its own size. It follows only what a
// checkpoint saves: that has no cycles, and a field that is not saved may be shared with other values.
func referredSize(v reflect.Value) int {
	size := 0
	switch v.Kind() {
	case reflect.String:
		return allocated(v.Len())
	case reflect.Pointer:
		if v.IsNil() {
			return 0
		}
		return allocated(int(v.Type().Elem().Size())) + referredSize(v.Elem())
	case reflect.Slice:
		return allocated(v.Cap()*int(v.Type().Elem().Size())) + itemsSize(v)
	case reflect.Array:
		return itemsSize(v)
	case reflect.Map:
		if v.IsNil() {
			return 0
		}
		for key, value := range v.Seq2() {
			size += referredSize(key) + referredSize(value)
		}
		return size + mapSize(v.Len(), int(v.Type().Key().Size()+v.Type().Elem().Size()))
	case reflect.Struct:
		if marshalsItself(v.Type()) {
			return 0
		}
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" {
				size += referredSize(value)
			}
		}
	}
	return size
}

func itemsSize(list reflect.Value) (size int) {
	if isFlat(list.Type().Elem()) {
		return 0
	}
	for i := range list.Len() {
		size += referredSize(list.Index(i))
	}
	return size
}

// isFlat reports whether t is a number or a bool, which refers to no other memory.
func isFlat(t reflect.Type) bool { return t.Kind() <= reflect.Complex128 }

// allocated rounds a size up as the allocator does, roughly.
func allocated(size int) int { return (size + 7) &^ 7 }

// mapSize follows Go's maps, whose slots double from eight when seven eighths of them are full.
func mapSize(entries, entrySize int) int {
	const header = 48
	slots := 8
	for entries > 8 && entries > slots*7/8 {
		slots *= 2
	}
	return header + slots*(allocated(entrySize)+1)
}
