package format

// A Decoder finds the fields of binary messages, for one goroutine.
type Decoder interface {
	// Decode calls put with each of the message's fields. The value is text if isText, and otherwise JSON. It lasts
	// for that call only.
	Decode(message []byte, put func(name string, value []byte, isText bool)) error
}

// Decoded returns a layout of binary messages, whose fields are taken as the keys of JSON are.
func Decoded(name string, newDecoder func() Decoder) *Layout {
	l := newKeyed()
	l.Name = name
	l.Binary = true
	l.newScanner = func() scanner {
		s := &decodedScanner{decoder: newDecoder()}
		s.putField = s.put
		return s
	}
	return l.open()
}

type decodedScanner struct {
	jsonScanner // for the paths that lead into a field
	decoder     Decoder
	putField    func(name string, value []byte, isText bool) // put, made into a value once
	previous    *key
}

func (s *decodedScanner) scan(r *Record, message []byte) (Fit, error) {
	s.r = r
	s.previous = &s.root().start
	r.text = nil // Every value is made.
	if err := s.decoder.Decode(message, s.putField); err != nil {
		r.Reached = 0
		return 0, err
	}
	return Exact, nil
}

func (s *decodedScanner) put(name string, text []byte, isText bool) {
	r, k := s.r, s.previous.next
	if k == nil || k.name != name {
		k = s.learn(r, s.top, []byte(name), "", "")
		s.previous.next = k
	}
	s.previous = k
	if k.slot == noSlot && k.inner == nil && !r.layout.gathers {
		return
	}
	value := r.made(append(r.room(), text...))
	switch {
	case isText:
	case string(text) == "null":
		value = null
	case text[0] == '"': // A wrapped string, such as Protobuf's StringValue.
		value = r.unescaped(value.part(1, len(text)-1))
	default:
		value.kind = Literal
		if k.inner != nil {
			s.line = r.text
			s.backslash = indexFrom(s.line, int(value.start), '\\')
			s.keyCount = -len(text) // The decoder has limits of its own.
			s.value(int(value.start), k, 1)
		}
	}
	r.put(k.name, k.slot, value)
}
