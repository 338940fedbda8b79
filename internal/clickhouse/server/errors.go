package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ErrSilent is the cause of a call that was given up on.
var ErrSilent = errors.New("nothing was sent or received")

// The server's error codes.
const (
	unknownDatabase = 81
	unknownSetting  = 115
	readOnly        = 164
	tooManyParts    = 252
	fixedSetting    = 452
	accessDenied    = 497
)

var (
	// hostFaults are troubles of one replica: its disk, its memory, its link to Keeper, or its shutting down.
	hostFaults = []int{225, 236, 241, 242, 243, 425, 999}
	// passing faults end by themselves.
	passing = slices.Concat(hostFaults, outsideFaults, []int{3, 159, 201, 202, 203, 209, 210, 216, tooManyParts, 285, 286, 319, 394, 439, 473, 574, 745, 1002})
	// outsideFaults are those of what the server reads and writes: files, buckets, and the sources of dictionaries.
	outsideFaults = []int{74, 75, 76, 86, 107, 156, 173, 198, 279, 499, 614, 1000, 1001}
	// wrongLogin is an unknown user, a wrong or missing password, or an address that is not allowed.
	wrongLogin = []int{192, 193, 194, 195, 516}
	// needOperator are faults of the schema, the settings or the grants.
	needOperator = slices.Concat(wrongLogin, []int{16, 44, 47, 60, unknownDatabase, unknownSetting, readOnly, 291, fixedSetting, accessDenied})
)

// An Exception is the server's answer to a statement that failed, whichever driver brought it.
type Exception struct {
	Code    int
	Message string
}

func (e *Exception) Error() string { return fmt.Sprintf("%s (code %d)", e.Message, e.Code) }

func asException(err error) error {
	exception := func(code int, message string) error {
		message, _, _ = strings.Cut(strings.TrimPrefix(message, "DB::Exception: "), "\n")
		return &Exception{code, message}
	}
	if e, ok := ch.AsException(err); ok {
		return exception(int(e.Code), e.Message)
	}
	if e, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return exception(int(e.Code), e.Message)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err // The URL holds the whole statement and its settings.
	}
	return err
}

// Code returns the code of the exception in err, or 0 if the server did not answer with one.
func Code(err error) int {
	if exception, ok := errors.AsType[*Exception](err); ok {
		return exception.Code
	}
	return 0
}

// TooManyPartitions tells a block that can never be inserted from "too many parts", which has the same code.
func TooManyPartitions(err error) bool {
	return Code(err) == tooManyParts && strings.Contains(err.Error(), "Too many partitions")
}

// FromView reports whether err arose in a materialized view, by when the table may have the rows.
func FromView(err error) bool { return strings.Contains(err.Error(), "while pushing to view") }

// Denied reports whether the user lacks a grant.
func Denied(err error) bool { return Code(err) == accessDenied }

// Passing reports whether err is a fault of the link or the server that ends by itself.
func Passing(err error) bool {
	return Code(err) == 0 || slices.Contains(passing, Code(err)) && !TooManyPartitions(err)
}

// MayBeData reports whether values in the rows could be the cause of err.
func MayBeData(err error) bool {
	code := Code(err)
	return code != 0 && !slices.Contains(passing, code) && !slices.Contains(needOperator, code)
}

// Explain turns an error at start into a mistake in an option, a Temporary error, or both.
func Explain(err error) error {
	if _, explained := errors.AsType[*option.Error](err); explained || err == nil {
		return err
	}
	code := Code(err)
	_, unknownHost := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	reply, replied := errors.AsType[*clickhouse.HTTPError](err)
	switch text := err.Error(); {
	case slices.Contains(wrongLogin, code):
		return option.Errorf("url", "has a user or password that is refused; correct it there, or in password: %w", err)
	case code == unknownDatabase:
		return option.Errorf("url", "names a database that is missing; create it, or correct the path: %w", err)
	case code == accessDenied, code == readOnly:
		return option.Errorf("url", "has a user who lacks a permission; grant it, or use another user: %w", err)
	case code == unknownSetting, code == fixedSetting:
		return option.Errorf("settings", "a setting, here or in the url, is unknown or may not be changed by this user: %w", err)
	case unknownHost:
		return topology.Temporary(option.Errorf("url", "has a host that is unknown: %w", err))
	case untrusted:
		return option.Errorf("tls", "the server's certificate is not trusted; set tls.ca or tls.server_name: %w", err)
	case strings.Contains(text, "remote error: tls:"):
		return option.Errorf("tls", "the server refused the connection; it may need tls.cert and tls.key: %w", err)
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return option.Errorf("tls", "is on, but that port does not speak TLS: %w", err)
	case strings.Contains(text, "unexpected packet"), replied && reply.StatusCode < 500 && reply.StatusCode != http.StatusTooManyRequests:
		return option.Errorf("url", "does not lead to ClickHouse; clickhouse:// goes with port 9000 (9440 with tls), http:// with 8123 and https:// with 8443: %w", err)
	case Passing(err):
		return topology.Temporary(err)
	}
	return err
}
