package format

import (
	"bytes"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// A nature is what is known of the values of a variable. It decides between the readings of a line in which a
// value holds a separator or a quote.
type nature uint8

const (
	unknownText nature = iota
	tokenText          // one word, such as a host's name or a method
	numberText
	statusText
	timeText
	clientText // an address, or the list that a trusted proxy passed on
	listText
	userText
	requestText
	urlText
	headerText // anything that a client sends, though seldom with a separator in it
	paramsText // has a space only after a comma or a semicolon, as a content type does
	proseText  // has spaces and punctuation anywhere, as a user agent does
)

// An oddity says how unlike its variable's usual values a text is. Those of a reading add up.
type oddity int

const (
	usual      oddity = 0
	odd        oddity = 1
	impossible oddity = 1 << 20
)

// delimiters are the bytes that formats put between values.
const delimiters = " \t|,;"

var (
	tokenNames = []string{
		"host", "server_name", "scheme", "request_method", "server_protocol", "ssl_protocol", "ssl_cipher", "request_id",
		"remote_ident", "server_addr", "hostname", "upstream_cache_status", "pipe",
	}
	urlName    = regexp.MustCompile(`_uri$|referr?er$|^args$|query(_string)?$`)
	paramsName = regexp.MustCompile(`(content_type|http_cookie|set_cookie|_accept(_[a-z]+)?|cache_control|content_disposition|_vary)$`)
	proseName  = regexp.MustCompile(`(user_agent|^request_body|_dn|_via|_authorization|http_server|_ch_ua)$`)
	headerName = regexp.MustCompile(`http_|^cookie_|^arg_|^captures$|_headers$`)
)

func natureOf(value Value) nature {
	switch name := value.Name; {
	case value.Listed:
		return listText
	case name == "status":
		return statusText
	case value.Type == tuple.Int, value.Type == tuple.Float:
		return numberText
	case value.Type == tuple.Time, name == spelledTime:
		return timeText
	case name == "remote_addr":
		return clientText
	case name == "remote_user":
		return userText
	case name == "request":
		return requestText
	case slices.Contains(tokenNames, name):
		return tokenText
	case urlName.MatchString(name):
		return urlText
	case paramsName.MatchString(name):
		return paramsText
	case proseName.MatchString(name):
		return proseText
	case headerName.MatchString(name):
		return headerText
	}
	return unknownText
}

// judge says how odd it would be for c to have the value text.
func (t *template) judge(c *capture, text []byte) oddity {
	if !c.quoted {
		return t.judgeBare(c, text)
	}
	if quote := t.nextQuote(text, 0); quote < len(text) {
		return t.judgeQuotes(c, text, quote)
	}
	if c.numeric && len(text) > 0 && !startsNumber(text[0]) {
		return impossible
	}
	return min(t.judgeBare(c, text), odd) // The quotes leave no doubt where it ends.
}

// nextQuote returns where the next quote is that the server did not escape, or len(text).
func (t *template) nextQuote(text []byte, pos int) int {
	if t.raw {
		return indexFrom(text, pos, '"')
	}
	return closingQuote(text, pos)
}

// judgeQuotes judges a quoted value that has a quote of its own, the first of which is at quote.
func (t *template) judgeQuotes(c *capture, text []byte, quote int) oddity {
	if t.raw && c.nature == unknownText {
		return 2 * odd
	}
	if c.nature < requestText {
		return impossible
	}
	// Without this, a line that was cut in its request and ran into the next would pass for one request.
	if c.nature == requestText && !t.raw && (!isRequestLine(text) || bytes.Count(text, []byte(" ")) != 2) {
		return impossible
	}
	// A server that is known to escape its quotes has more likely written another field, or two lines as one.
	endsAField := quote+1 < len(text) && strings.IndexByte(delimiters, text[quote+1]) >= 0 && t.nextQuote(text, quote+1) < len(text)
	if !t.raw && (endsAField || bytes.Contains(text, []byte(`" "`))) {
		return impossible
	}
	return odd + min(t.judgeBare(c, text), odd)
}

func (t *template) judgeBare(c *capture, text []byte) oddity {
	if len(text) == 0 || IsDash(text) {
		return usual
	}
	split := holdsAny(text, c.neighbours)
	switch c.nature {
	case tokenText, numberText, statusText:
		isOddStatus := c.nature == statusText && len(text) != len("200") && string(text) != "0" && string(text) != "-1"
		return 2*oddIf(isOddStatus) +
			impossibleIf(split || holdsAny(text, ` "`) || c.numeric && (!startsNumber(text[0]) || holdsAny(text, ":")))
	case timeText:
		return judgeTime(c, text)
	case clientText, listText:
		return judgeList(c, text)
	case userText:
		if split {
			return odd + impossibleIf(holdsAField(text, c.neighbours, false))
		}
	case requestText:
		if !isRequestLine(text) {
			return odd + oddIf(bytes.Contains(text, []byte(" HTTP/")))
		}
	case urlText:
		return oddIf(split) + oddIf(c.rooted && text[0] != '/' && !startsWithScheme(text))
	case paramsText:
		return judgeParams(c, text)
	case proseText:
		end := numberEnd(text, 0)
		startsWithANumber := split && isDigit(text[0]) && end < len(text) && strings.IndexByte(c.neighbours, text[end]) >= 0
		return oddIf(startsWithANumber || split && holdsAny(text, "|\t"))
	case headerText, unknownText:
		if t.exact && c.nature == unknownText {
			return impossibleIf(split || !c.quoted && bytes.IndexByte(text, c.stop) >= 0)
		}
		if c.after.text != "" && !c.quoted && bytes.Contains(text, []byte(c.after.text)) {
			return odd + impossibleIf(c.neighbours == " " && holdsAField(text, " ", true))
		}
		// More after the last value is a field that the format lacks, unless a client chose that value.
		return oddIf(split) + impossibleIf(split && c.after.text == "" && c.shape != phrase)
	}
	return usual
}

// holdsAny is bytes.ContainsAny for a few bytes, and several times quicker on long text.
func holdsAny(text []byte, set string) bool {
	for i := range len(set) {
		if bytes.IndexByte(text, set[i]) >= 0 {
			return true
		}
	}
	return false
}

func startsWithScheme(text []byte) bool {
	scheme, _, found := bytes.Cut(text[:min(len(text), len("chrome-extension://"))], []byte("://"))
	return found && !holdsAny(scheme, delimiters)
}

func oddIf(condition bool) oddity {
	if condition {
		return odd
	}
	return usual
}

func impossibleIf(condition bool) oddity { return oddIf(condition) * impossible }

func judgeTime(c *capture, text []byte) oddity {
	late := text[min(c.width, len(text)):]
	if bytes.ContainsAny(text, "\"[]|;\t") || c.width > 0 && c.after.text != "" && bytes.Contains(late, []byte(c.after.text)) {
		return impossible
	}
	last := text[len(text)-1]
	return oddIf(!isDigit(text[0]) || !isDigit(last) && last != 'Z' || bytes.Count(text, []byte(" ")) > 1)
}

func judgeList(c *capture, text []byte) oddity {
	if last := text[len(text)-1]; last == ',' || last == ' ' || bytes.HasSuffix(text, []byte(" :")) {
		return impossible
	}
	total := usual
	for rest := text; len(rest) > 0; {
		var item []byte
		item, rest = NextItem(rest)
		switch broken := len(item) == 0 || bytes.ContainsAny(item, " \t|\""); {
		case IsDash(item):
		case broken && c.chosen:
			total = odd // A client can send anything as X-Forwarded-For.
		case broken, c.numeric && numberEnd(item, 0) < len(item):
			return impossible
		case c.name == "upstream_addr" && bytes.IndexByte(item, ':') < 0, c.nature == clientText && (len(rest) > 0 || holdsAny(item, "=;")):
			total = odd
		}
	}
	return total
}

// judgeCounts says how odd it is that the lists of upstream values, given by capture, differ in length.
func (t *template) judgeCounts(valueOf func(i int) []byte) oddity {
	servers := -1
	for i := range t.captures {
		if !t.captures[i].perServer {
			continue
		}
		count := bytes.Count(valueOf(i), []byte(", ")) + bytes.Count(valueOf(i), []byte(" : "))
		if servers >= 0 && count != servers {
			return odd
		}
		servers = count
	}
	return usual
}

func judgeParams(c *capture, text []byte) oddity {
	for i, b := range text {
		if b == ' ' && (i == 0 || text[i-1] != ';' && text[i-1] != ',') || (b == '|' || b == '\t') && !c.quoted {
			return odd
		}
	}
	last := text[len(text)-1]
	return oddIf(last == ';' || last == ',')
}

// isRequestLine reports whether text is a method, a target and a protocol, and nothing more.
func isRequestLine(text []byte) bool {
	_, _, protocol := requestParts(text, textAt(0, len(text)))
	if protocol.kind != Text {
		return false
	}
	return len(bytes.Trim(text[int(protocol.start)+len("HTTP/"):], "0123456789.")) == 0
}

// fieldLike matches a dash in quotes, a URL, a host's name, and a word such as rt=0.1 or TLSv1.3.
var fieldLike = regexp.MustCompile(`^("-"|\w+://.*|([a-z\d-]+\.)+[a-z]{2,}(:\d+)?|[\w=/]*\d\.\d+)$`)

// holdsAField reports whether one of the words of text looks like a value of its own. Then the line has a field
// that its format lacks, and text has swallowed it. If strict, so does any word that starts with a digit or a quote.
func holdsAField(text []byte, separators string, strict bool) bool {
	for word := range bytes.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune(separators, c) }) {
		isNumber := startsNumber(word[0]) && numberEnd(word, 0) == len(word) // or a dash
		if isNumber || strict && (isDigit(word[0]) || word[0] == '"') || fieldLike.Match(word) {
			return true
		}
		if _, err := netip.ParseAddr(string(BareAddress(bytes.Trim(word, `,"`)))); err == nil {
			return true
		}
	}
	return false
}
