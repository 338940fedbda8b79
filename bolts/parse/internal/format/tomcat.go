package format

import (
	"errors"
	"html"
	"regexp"
	"strings"
)

var (
	// tomcatSign matches what Tomcat's patterns have and Apache's do not, though most of their directives are the same.
	tomcatSign    = regexp.MustCompile(`&quot;|&#34;|\bpattern\s*[=:]|%F\b|%\{[^}]+\}r\b|%\{[^}%]*yy[^}]*\}t`)
	tomcatPattern = regexp.MustCompile(`(?s)\bpattern\s*[=:]\s*(?:"([^"]*)"\s*(?:/?>|\w+\s*=|$)|'([^']*)'|(.*))`)

	// labelledMillis matches a %D that its writer took for milliseconds, as in Spring Boot's usual pattern.
	labelledMillis = regexp.MustCompile(`%D ?ms\b`)

	errTomcatUnit = errors.New("%D is in milliseconds up to Tomcat 9, and in microseconds from Tomcat 10 on; " +
		"say which with duration_unit: ms or duration_unit: us")
)

// tomcatVariables and tomcatPrefixes are the directives that mean something else in Apache, or nothing.
var (
	tomcatVariables = map[string]string{"I": "thread", "S": "session_id", "F": "commit_ms", "{peer}a": "peer_addr", "{remote}a": "remote_addr"}
	tomcatPrefixes  = map[string]string{"c": "cookie_", "r": "", "s": "session_"}
)

// tomcatString returns the format that is in a Valve element, in its pattern attribute or a Spring Boot property, or bare.
func tomcatString(text string) string {
	if match := tomcatPattern.FindStringSubmatch(text); match != nil {
		text = match[1] + match[2] + match[3]
	}
	text = strings.TrimSpace(strings.ReplaceAll(html.UnescapeString(text), `\"`, `"`))
	const common = `%h %l %u %t "%r" %s %b`
	switch text {
	case "common":
		return common
	case "combined":
		return common + ` "%{Referer}i" "%{User-Agent}i"`
	}
	return text
}

// javaTimeCodes spells SimpleDateFormat's letters as strftime would.
var javaTimeCodes = strings.NewReplacer(
	"'T'", "T", "'Z'", "Z", "yyyy", "%Y", "yy", "%y", "MMM", "%b", "MM", "%m", "dd", "%d", "HH", "%H", "mm", "%M", "ss", "%S",
	"SSS", "000", "XXX", "Z07:00", "XX", "Z0700", "X", "Z07", "Z", "%z", "EEE", "%a",
)
