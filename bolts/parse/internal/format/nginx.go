package format

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var nginxVariable = regexp.MustCompile(`\$(?:\{(\w+)\}|(\w+))`)

const timeLocalWidth = len("1/Mar/2026:08:00:00 +")

// compileNginx compiles a log_format directive, its quoted pieces, or the bare string.
func compileNginx(text string) (*Layout, error) {
	name, raw := "the nginx format", false
	if trimmed := strings.TrimSpace(text); strings.HasPrefix(trimmed, "log_format") || isQuotedPieces(trimmed) {
		words, err := configWords(trimmed)
		if err != nil {
			return nil, err
		}
		if words[0] == "log_format" {
			if len(words) < 3 {
				return nil, errors.New("log_format takes a name and then the format")
			}
			name, words = "log_format "+words[1], words[2:]
		}
		if escape, set := strings.CutPrefix(words[0], "escape="); set {
			if escape != "default" && escape != "json" && escape != "none" {
				return nil, fmt.Errorf("escape cannot be %q; choose from default, json, none", escape)
			}
			raw, words = escape == "none", words[1:]
		}
		text = strings.Join(words, "")
	} else {
		text = strings.ReplaceAll(text, `\t`, "\t")
	}
	l, _, err := nginxTemplate(name, withoutLineBreaks(text), raw)
	if err != nil {
		return nil, err
	}
	return l.addCommon(), nil
}

var outerLineBreaks = regexp.MustCompile(`^(\r|\n|\\n)+|(\r|\n|\\r|\\n)+$`)

// withoutLineBreaks drops those at either end of a format, which only make blank lines.
func withoutLineBreaks(format string) string { return outerLineBreaks.ReplaceAllString(format, "") }

// isQuotedPieces tells the arguments of a directive from a bare format that starts with a quote.
func isQuotedPieces(text string) bool {
	return strings.HasPrefix(text, "'") || strings.HasPrefix(text, "escape=") ||
		strings.HasPrefix(text, `"`) && closingQuote([]byte(text), 1) == len(strings.TrimSuffix(text, ";"))-1
}

// configWords splits a directive of nginx or Apache into its arguments, without their quotes.
func configWords(text string) ([]string, error) {
	unescape := strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r")
	var words []string
	for text = strings.TrimSpace(text); text != "" && text[0] != ';'; text = strings.TrimSpace(text) {
		switch quote := text[0]; quote {
		case '#':
			_, text, _ = strings.Cut(text, "\n")
		case '"', '\'':
			end := 1
			for ; end < len(text) && text[end] != quote; end++ {
				if text[end] == '\\' {
					end++
				}
			}
			if end >= len(text) {
				return nil, fmt.Errorf("the quote that starts %.30s is never closed", text)
			}
			words, text = append(words, unescape.Replace(text[1:end])), text[end+1:]
		default:
			end := strings.IndexAny(text+" ", " \t\r\n;")
			words, text = append(words, unescape.Replace(text[:end])), text[end:]
		}
	}
	if rest := strings.TrimSpace(strings.TrimPrefix(text, ";")); rest != "" && rest[0] != '#' {
		return nil, fmt.Errorf("%.30q follows the directive; give each format as an item of a list", rest)
	}
	return words, nil
}

// nginxTemplate compiles a string of fixed text and $variables.
func nginxTemplate(name, text string, raw bool) (*Layout, *template, error) {
	fixed := nginxVariable.Split(text, -1)
	var pieces []piece
	for i, match := range nginxVariable.FindAllStringSubmatch(text, -1) {
		p := piece{name: strings.ToLower(match[1] + match[2]), after: fixed[i+1]}
		switch p.name {
		case "uri": // nginx's $uri has no query.
			p.name = "document_uri"
		case "time_local":
			p.width = timeLocalWidth
		}
		pieces = append(pieces, p)
	}
	return joinedTemplate(name, fixed[0], pieces, raw)
}

// joinedTemplate is newTemplate for pieces that may touch. Those are read as one value, and parted
// again where that has a single answer.
func joinedTemplate(name, prefix string, pieces []piece, raw bool) (*Layout, *template, error) {
	var joined []piece
	for _, p := range pieces {
		if last := len(joined) - 1; last >= 0 && joined[last].after == "" {
			p.name, joined = joined[last].name+"_"+p.name, joined[:last]
		}
		for _, uri := range []string{"document_uri_is_args_args", "document_uri_is_args_query_string", "document_uri_marked_query"} {
			p.name = strings.Replace(p.name, uri, "request_uri", 1)
		}
		joined = append(joined, p)
	}
	l, t, err := newTemplate(name, prefix, joined, raw)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range joined {
		for _, host := range []string{"host", "http_host", "server_name"} {
			if tail, ok := strings.CutPrefix(p.name, host+"_"); ok && (tail == "request_uri" || tail == "document_uri") {
				slot := l.hide(p.name)
				l.derive(host, from(slot, func(_ *Record, url []byte, whole span) span { return whole.part(0, hostEnd(url)) }))
				l.derive(tail, from(slot, func(_ *Record, url []byte, whole span) span { return whole.part(hostEnd(url), len(url)) }))
			}
		}
	}
	return l, t, nil
}

// hostEnd returns where the target starts in $host$request_uri. A bad request's is a dash, and OPTIONS has a star.
func hostEnd(url []byte) int {
	end := indexFrom(url, 0, '/')
	if end == len(url) && end > 0 && (url[end-1] == '-' || url[end-1] == '*') {
		return end - 1
	}
	return end
}
