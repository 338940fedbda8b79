package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
)

// cloudfrontFields are the columns of CloudFront's standard logs. It has only ever added to their end.
const cloudfrontFields = "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) " +
	"cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for " +
	"ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version fle-status fle-encrypted-fields " +
	"c-port time-to-first-byte x-edge-detailed-result-type sc-content-type sc-content-len sc-range-start sc-range-end"

// The numbers of columns that CloudFront has written, before December 2019 and since.
const cloudfrontOld, cloudfrontNew = 26, 33

var errNoFieldsLine = errors.New("no #Fields line has come before it; read the file from its start, or name the columns in header")

// w3c returns the extended log format, as IIS or CloudFront writes it.
func w3c(options Options, cloudfront bool) *Layout {
	l := newKeyed()
	l.Open, l.Headed = true, true
	s := w3cScanner{usual: strings.Join(options.Header, " "), cloudfront: cloudfront}
	if cloudfront && s.usual == "" {
		s.usual = cloudfrontFields
	}
	l.newScanner = func() scanner { fresh := s; return &fresh }

	l.derive("time", joinTime(l.key("date"), l.key("time"), "Z")) // The format's times are UTC.
	l.derive("time", joinTime(l.key("date_local"), l.key("time_local"), ""))
	l.take("remote_addr", "c_ip")
	l.take("remote_user", "cs_username")
	l.take("host", "x_host_header", "cs_host")
	l.remake(hostOf, "host")
	l.take("method", "cs_method")
	l.take("uri", "cs_uri")
	l.take("path", "cs_uri_stem")
	l.take("query", "cs_uri_query")
	l.take("protocol", "cs_protocol_version", "cs_version")
	l.take("status", "sc_status")
	l.take("bytes", "sc_bytes")
	l.take("referer", "cs_referer", "cs_referrer")
	l.take("user_agent", "cs_user_agent")
	l.take("request_time", "time_taken", "timetakenms")
	if cloudfront {
		l.remake(percentDecoded, "user_agent")
		return l.addCommon().withExtra()
	}
	l.remake(plusDecoded, "user_agent")
	milliseconds := seconds(3)
	l.remake(func(r *Record, text []byte, whole span) span {
		if bytes.IndexByte(text, '.') >= 0 { // The standard says seconds, but IIS writes whole milliseconds.
			return whole
		}
		return milliseconds(r, text, whole)
	}, "request_time")
	return l.addCommon().withExtra()
}

// joinTime returns the rule that makes a time of a date, a time of day and a zone's mark.
func joinTime(date, clock int, zone string) rule {
	return from(date, func(r *Record, day []byte, _ span) span {
		text, whole := r.get(clock)
		if whole.kind < Text {
			return whole
		}
		r.spans[date].taken = true
		r.spans[clock].taken = true
		return r.made(append(append(append(append(r.room(), day...), 'T'), text...), zone...))
	})
}

type w3cScanner struct {
	table
	usual      string // the columns when no header is in force
	cloudfront bool
}

func (s *w3cScanner) scan(r *Record, line []byte) (Fit, error) {
	if len(line) > 0 && line[0] == '#' {
		directive, names, _ := bytes.Cut(line, []byte(":"))
		if !bytes.EqualFold(directive, []byte("#Fields")) {
			return Skipped, nil
		}
		header := strings.Join(strings.Fields(string(names)), " ")
		if count := strings.Count(header, " ") + 1; count > MaxKeys {
			return 0, s.mismatch.set(r, line, 0, tooManyKeys)
		} else if s.usual == cloudfrontFields && strings.HasPrefix(s.usual, header) && (count == cloudfrontOld || count == cloudfrontNew) {
			header = "" // CloudFront writes very many files, and these need nothing remembered.
		}
		return r.setHeader(header)
	}
	header := r.header.Text
	if header == "" {
		header = s.usual
	}
	if header == "" {
		r.Reached = 0
		return 0, errNoFieldsLine
	}
	if header != s.header {
		s.setColumns(r, header, strings.Fields(header))
	}
	separator := byte('\t')
	if !s.cloudfront && bytes.IndexByte(line, '\t') < 0 {
		separator = ' '
	}
	// Some servers put values in quotes. In others, a quote is just text.
	if s.split(r, line, separator, !s.cloudfront) != nil {
		if err := s.split(r, line, separator, false); err != nil {
			return 0, err
		}
	}
	if r.header.Text == "" && s.filled() == cloudfrontOld && s.usual == cloudfrontFields {
		return s.store(r, line, cloudfrontOld)
	}
	return s.store(r, line, len(s.columns))
}

// plusDecoded undoes IIS's plus for a space, except in quotes or between tabs, where spaces need no stand-in.
func plusDecoded(r *Record, text []byte, whole span) span {
	if bytes.IndexByte(text, ' ') >= 0 {
		return whole
	}
	value := r.made(append(r.room(), text...))
	replacePluses(r.text[value.start:value.end])
	return value
}

func replacePluses(text []byte) {
	at := 0
	for ; at+8 <= len(text); at += 8 {
		word := wordAt(text, at)
		binary.LittleEndian.PutUint64(text[at:at+8], word-allMarks(word, '+')>>7*('+'-' '))
	}
	for ; at < len(text); at++ {
		if text[at] == '+' {
			text[at] = ' '
		}
	}
}

// percentDecoded undoes CloudFront's encoding, which it applies once or twice: a space is %20 or %2520.
func percentDecoded(r *Record, text []byte, _ span) span {
	decoded := r.room()
	for len(text) > 0 {
		plain := indexNear(text, 0, '%')
		decoded, text = append(decoded, text[:plain]...), text[plain:]
		if code, twice := hexAfter(text, "%25", 2); twice {
			decoded, text = append(decoded, byte(code)), text[len("%2520"):]
		} else if code, once := hexAfter(text, "%", 2); once {
			decoded, text = append(decoded, byte(code)), text[len("%20"):]
		} else if len(text) > 0 {
			decoded, text = append(decoded, '%'), text[1:]
		}
	}
	return r.made(decoded)
}
