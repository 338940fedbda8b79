package http

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// A shape is the sink's options in the form that makes requests.
type shape struct {
	method, format string
	perBatch       bool
	url            template
	headers        []header
	body           *template
	// sendsFields says that the body is the row itself.
	sendsFields bool
}

type header struct {
	name  string
	value template
}

var (
	contentTypes = map[string]string{
		JSON: "application/json", JSONLines: "application/x-ndjson",
		Form: "application/x-www-form-urlencoded", Text: "text/plain; charset=utf-8",
	}
	headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	// serverPart matches a URL up to where its server is settled.
	serverPart = regexp.MustCompile(`^(?i:https?)://[^/?#]+[/?]`)
)

// shape checks the options. Its errors never quote the URL or a header's value, which may be secret.
func (s *Sink) shape() (*shape, error) {
	sh := &shape{method: strings.ToUpper(s.Method), format: s.Format, perBatch: s.Per == PerBatch}
	if err := sh.setURL(strings.TrimSpace(string(s.URL))); err != nil {
		return nil, option.Under("url", err)
	}
	for i, h := range s.Headers {
		if !headerName.MatchString(h.Name) {
			return nil, option.Errorf(fmt.Sprintf("headers.%d.name", i), "is not a header's name; write it without a colon or spaces")
		}
		if strings.ContainsFunc(string(h.Value), unicode.IsControl) {
			return nil, option.Errorf(fmt.Sprintf("headers.%d.value", i), "has a line break or another control character; remove it")
		}
		sh.headers = append(sh.headers, header{h.Name, parseTemplate(string(h.Value), escapeControls)})
	}
	if uses := sh.uses(); sh.perBatch && len(uses) > 0 {
		return nil, option.Errorf(uses[0].option, "names a field, and a batch has many rows; set per: row")
	}
	return sh, sh.setBody(s)
}

func (sh *shape) setURL(text string) error {
	sh.url = parseTemplate(text, escapeInURL)
	if len(sh.url.holes) > 0 && !serverPart.MatchString(sh.url.holes[0].before) {
		return errors.New("may have {{field}} only in its path or query, so that no row chooses the server")
	}
	sample, err := url.Parse(placeholder.ReplaceAllString(text, "x"))
	if err != nil || sample.Scheme != "http" && sample.Scheme != "https" || sample.Host == "" || strings.ContainsAny(text, "#") ||
		strings.Contains(sample.RawQuery, " ") {
		return errors.New("must look like https://host/path?key=value; percent-encode any space, # or % in it")
	}
	return nil
}

func (sh *shape) setBody(s *Sink) error {
	switch {
	case sh.method == http.MethodGet && (s.Body != "" || len(s.Fields) > 0 || sh.perBatch):
		return option.Errorf("method", "is get, which has no body; remove body, fields and per, and put {{field}} in the url")
	case sh.method == http.MethodGet:
		return nil
	case s.Body != "" && len(s.Fields) > 0:
		return option.Errorf("fields", "is for sending the row itself, and body says what to send; remove one of them")
	case s.Format == Form && sh.perBatch:
		return option.Errorf("format", "is form, which holds one row; set per: row")
	case s.Format == Text && s.Body == "":
		return option.Errorf("body", "is required with format: text, as in body: '{{errors}} errors on {{host}}'")
	case s.Body == "":
		sh.sendsFields = true
		return nil
	}
	var body template
	var err error
	switch s.Format {
	case Form:
		body = parseTemplate(strings.TrimSpace(s.Body), escapeInURL)
	case Text:
		body = parseTemplate(strings.TrimSuffix(s.Body, "\n"), escapeControls)
	default:
		body, err = parseJSONTemplate(s.Body)
	}
	sh.body = &body
	return option.Under("body", err)
}

// A use is a field that an option's template names.
type use struct{ option, field string }

func (sh *shape) uses() (uses []use) {
	add := func(option string, t template) {
		for _, h := range t.holes {
			if h.field != keyField {
				uses = append(uses, use{option, h.field})
			}
		}
	}
	add("url", sh.url)
	for i, h := range sh.headers {
		add(fmt.Sprintf("headers.%d.value", i), h.value)
	}
	if sh.body != nil {
		add("body", *sh.body)
	}
	return uses
}

var errDotSegment = errors.New("a value would make . or .. a step of the url's path")

// request returns the request for some rows, which are one unless perBatch is set.
func (sh *shape) request(ctx context.Context, rows []tuple.Tuple, key string) (*http.Request, error) {
	var body io.Reader
	if sh.method != http.MethodGet {
		body = bytes.NewReader(sh.appendBody(nil, rows, key))
	}
	request, err := http.NewRequestWithContext(ctx, sh.method, string(sh.url.fill(nil, rows[0], key)), body)
	if err != nil {
		return nil, errors.New("the values do not make a valid url")
	}
	// Servers take these for steps however they are encoded. Some do so with an encoded slash, too.
	for step := range strings.SplitSeq(request.URL.Path, "/") {
		if len(sh.url.holes) > 0 && (step == "." || step == "..") {
			return nil, errDotSegment
		}
	}
	own := http.Header{}
	for _, h := range sh.headers {
		own.Add(h.name, string(h.value.fill(nil, rows[0], key)))
	}
	request.Header.Set("User-Agent", "downspout")
	request.Header.Set("Idempotency-Key", key)
	if body != nil {
		request.Header.Set("Content-Type", contentTypes[sh.format])
	}
	maps.Copy(request.Header, own)
	request.Host = cmp.Or(own.Get("Host"), request.Host)
	return request, nil
}

func (sh *shape) appendBody(dst []byte, rows []tuple.Tuple, key string) []byte {
	isArray := sh.perBatch && sh.format == JSON
	inLines := sh.format == JSONLines || sh.perBatch && sh.format == Text
	if isArray {
		dst = append(dst, '[')
	}
	var source, sent *tuple.Frame
	for i, row := range rows {
		if isArray && i > 0 {
			dst = append(dst, ',')
		}
		if sh.body != nil {
			dst = sh.body.fill(dst, row, key)
		} else {
			if row.Frame() != source {
				source = row.Frame()
				sent = withoutTemplateColumns(source)
			}
			dst = sh.appendFields(dst, sent.Tuple(row.Row()))
		}
		if inLines {
			dst = append(dst, '\n')
		}
	}
	if isArray {
		dst = append(dst, ']')
	}
	return dst
}

func (sh *shape) appendFields(dst []byte, row tuple.Tuple) []byte {
	if sh.format != Form {
		return row.AppendJSON(dst)
	}
	form := url.Values{}
	for _, field := range row.Frame().Schema().Fields() {
		form.Set(field.Name, row.String(field.Name))
	}
	return append(dst, form.Encode()...)
}

func withoutTemplateColumns(frame *tuple.Frame) *tuple.Frame {
	var fields []tuple.Field
	var columns []*tuple.Column
	for i, field := range frame.Schema().Fields() {
		if !strings.HasPrefix(field.Name, templateColumn) {
			fields = append(fields, field)
			columns = append(columns, frame.Column(i))
		}
	}
	if len(fields) == len(frame.Schema().Fields()) {
		return frame
	}
	return frame.View(tuple.MustSchema(fields...), columns)
}
