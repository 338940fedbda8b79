package format

import "bytes"

// A requestTarget is the slots of the keys under which a line may give what was asked for. People mean different
// things by them: nginx's $uri has no query and may have been rewritten, and a path often has its query.
type requestTarget struct {
	known                          bool
	uri, path, requestURI, request int
	query, args, queryString       int
}

func newRequestTarget(l *Layout) requestTarget {
	return requestTarget{
		known: true,
		uri:   l.key("uri"), path: l.key("path"), requestURI: l.key("request_uri"), request: l.key("request"),
		query: l.key("query"), args: l.key("args"), queryString: l.key("query_string"),
	}
}

// concerns reports whether lines that have the key in slot need mending. Those that have only uri do not.
func (t *requestTarget) concerns(slot int) bool {
	return t.known && (slot == t.path || slot == t.requestURI || slot == t.request ||
		slot == t.query || slot == t.args || slot == t.queryString)
}

// own returns the text that the line itself has in slot, if any.
func (r *Record) own(slot int) ([]byte, span) {
	s := r.spans[slot]
	if text := r.text[s.start:s.end]; s.kind == Text && !IsDash(text) {
		return text, s
	}
	return nil, null
}

// mend makes uri the whole target as the client sent it, and path and query its parts.
func (t *requestTarget) mend(r *Record) {
	var query []byte
	hasQueryKey := false
	for _, slot := range [...]int{t.queryString, t.args, t.query} {
		hasQueryKey = hasQueryKey || r.spans[slot].kind > Absent
		if text, whole := r.own(slot); len(text) > 0 {
			query = bytes.TrimPrefix(text, []byte("?"))
			r.spans[slot] = whole.part(len(text)-len(query), len(text))
		}
	}
	uri, logged := r.own(t.uri)
	sent, whole := r.own(t.requestURI)
	lacksQuery := hasQueryKey && len(query) == 0 // A rewrite empties nginx's $args, whatever the client sent.
	if line, all := r.own(t.request); len(sent) == 0 && len(line) > 0 && (len(uri) > 0 || lacksQuery) {
		_, whole, _ = requestParts(line, all)
		sent = r.text[whole.start:whole.end]
	}
	if lacksQuery && bytes.IndexByte(sent, '?') >= 0 {
		r.spans[t.query] = queryOf(r, sent, whole)
	} else if lacksQuery && bytes.IndexByte(uri, '?') >= 0 {
		r.spans[t.query] = queryOf(r, uri, logged)
	}
	if path, all := r.own(t.path); len(path) > 0 && (path[0] != '/' || bytes.IndexByte(path, '?') >= 0) {
		if len(uri) == 0 && len(sent) == 0 && bytes.IndexByte(path, '?') >= 0 {
			r.spans[t.uri] = all
		}
		r.spans[t.path] = pathOf(r, path, all)
	}
	switch {
	case len(uri) > 0 && len(sent) > 0:
		r.spans[t.uri] = whole
		if !r.layout.bound[t.uri] {
			return
		}
		r.spans[t.requestURI].taken = r.spans[t.requestURI].kind == Text
		if !bytes.Equal(uri, sent) && !bytes.Equal(uri, sent[:indexFrom(sent, 0, '?')]) {
			r.put("document_uri", noSlot, logged)
		}
	case len(uri) > 0 && len(query) > 0 && bytes.IndexByte(uri, '?') < 0:
		r.spans[t.uri] = r.made(append(append(append(r.room(), uri...), '?'), query...))
	}
}
