package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ErrSilent is the cause of a call that was given up on.
var ErrSilent = errors.New("nothing was sent or received")

// uncached are the server's refusals to put a result in its query cache.
var uncached = []proto.Error{704, 719}

var (
	// hostFaults are troubles of one replica: its disk, its memory, its link to Keeper, or its shutting down.
	hostFaults = []proto.Error{
		proto.ErrNoZookeeper, proto.ErrKeeperException, proto.ErrUnexpectedZookeeperError, proto.ErrTableIsReadOnly, proto.ErrAborted,
		proto.ErrMemoryLimitExceeded, proto.ErrNotEnoughSpace, proto.ErrSystemError,
	}
	// outsideFaults are those of what the server reads and writes: files, buckets, and the sources of dictionaries.
	outsideFaults = []proto.Error{
		proto.ErrCannotReadFromFileDescriptor, proto.ErrCannotWriteToFileDescriptor, proto.ErrCannotOpenFile, proto.ErrFileDoesntExist,
		proto.ErrReceivedErrorFromRemoteIOServer, proto.ErrS3Error, proto.ErrDNSError, proto.ErrAllConnectionTriesFailed,
		proto.ErrDictionariesWasNotLoaded, proto.ErrPostgresqlConnectionFailure, proto.ErrCannotAllocateMemory, proto.ErrPocoException, proto.ErrStdException,
	}
	// passing faults end by themselves.
	passing = slices.Concat(hostFaults, outsideFaults, []proto.Error{
		proto.ErrUnexpectedEndOfFile, proto.ErrSocketTimeout, proto.ErrNetworkError, proto.ErrNoFreeConnection, proto.ErrTimeoutExceeded,
		proto.ErrQuotaExceeded, proto.ErrTooManySimultaneousQueries, proto.ErrTooManyParts, proto.ErrServerOverloaded, proto.ErrCannotScheduleTask,
		proto.ErrQueryWithSameIDIsAlreadyRunning, proto.ErrQueryWasCancelled, proto.ErrDeadlockAvoided, proto.ErrUnknownException,
		proto.ErrTooFewLiveReplicas, proto.ErrUnsatisfiedQuorumForPreviousWrite, proto.ErrUnknownStatusOfInsert, proto.ErrDistributedTooManyPendingBytes,
	})
	// foreignText are passing faults whose message comes from a library or another service, and may quote a value.
	foreignText = []proto.Error{
		proto.ErrPocoException, proto.ErrStdException, proto.ErrUnknownException, proto.ErrReceivedErrorFromRemoteIOServer,
	}
	wrongLogin = []proto.Error{proto.ErrUnknownUser, proto.ErrWrongPassword, proto.ErrRequiredPassword, proto.ErrIPAddressNotAllowed, proto.ErrAuthenticationFailed}
	// needOperator are faults of the login, the schema, the settings or the grants.
	needOperator = slices.Concat(wrongLogin, []proto.Error{
		proto.ErrNoSuchColumnInTable, proto.ErrIllegalColumn, proto.ErrUnknownIdentifier, proto.ErrUnknownTable, proto.ErrUnknownDatabase,
		proto.ErrUnknownSetting, proto.ErrSettingConstraintViolation, proto.ErrReadonly, proto.ErrDatabaseAccessDenied, proto.ErrAccessDenied,
	})
)

// An Exception is the server's answer to a statement that failed, whichever driver brought it.
type Exception struct {
	Code    proto.Error
	Message string

	aboutRows bool // the statement came with rows
}

// Error leaves out a message that may quote users' rows, since errors are logged.
func (e *Exception) Error() string {
	quotesNothing := slices.Contains(needOperator, e.Code) ||
		slices.Contains(passing, e.Code) && !slices.Contains(foreignText, e.Code)
	if !e.aboutRows || quotesNothing {
		return e.Whole()
	}
	place := ""
	if views := viewName.FindAllString(e.Message, -1); views != nil {
		place = " " + views[len(views)-1]
	}
	return fmt.Sprintf("%s%s (code %d); the message may quote a row, so it is only in the server's log", e.Code.String(), place, e.Code)
}

// Whole returns the message whatever it quotes, for a dead letter.
func (e *Exception) Whole() string { return fmt.Sprintf("%s (code %d)", e.Message, e.Code) }

var viewName = regexp.MustCompile(inView + ` [\w.]+`)

const inView = "while pushing to view"

func asException(err error) error {
	exception := func(code proto.Error, message string) error {
		message, _, _ = strings.Cut(strings.TrimPrefix(message, "DB::Exception: "), "\n")
		return &Exception{Code: code, Message: message}
	}
	if e, ok := ch.AsException(err); ok {
		return exception(e.Code, e.Message)
	}
	if e, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return exception(proto.Error(e.Code), e.Message)
	}
	if e, ok := errors.AsType[*clickhouse.HTTPError](err); ok {
		// A proxy's page may repeat the request.
		return &clickhouse.HTTPError{StatusCode: e.StatusCode, Err: errors.New(http.StatusText(e.StatusCode))}
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err // The URL holds the whole statement and its settings.
	}
	return err
}

// withRows marks the exception in err, if there is one, as the answer to a statement that came with rows.
func withRows(err error, rows int) error {
	if exception, ok := errors.AsType[*Exception](err); ok {
		exception.aboutRows = rows > 0
	}
	return err
}

// says reports whether err is an exception whose message has any of the phrases.
func says(err error, phrases ...string) bool {
	exception, ok := errors.AsType[*Exception](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(exception.Message, phrase) })
}

// Code returns the code of the exception in err, or 0 if the server did not answer with one.
func Code(err error) proto.Error {
	if exception, ok := errors.AsType[*Exception](err); ok {
		return exception.Code
	}
	return 0
}

// TooManyPartitions tells a block that can never be inserted from "too many parts", which has the same code.
func TooManyPartitions(err error) bool {
	return Code(err) == proto.ErrTooManyParts && says(err, "Too many partitions")
}

// FromView reports whether err arose in a materialized view, by when the table may have the rows.
func FromView(err error) bool { return says(err, inView) }

// OverMemory reports whether a statement needed more than its own max_memory_usage, and not what others left.
func OverMemory(err error) bool {
	return Code(err) == proto.ErrMemoryLimitExceeded && says(err, "Query memory limit exceeded", "Memory limit (for query) exceeded")
}

// OverBodyLimit reports whether a proxy refused a request for its size.
func OverBodyLimit(err error) bool {
	reply, replied := errors.AsType[*clickhouse.HTTPError](err)
	return replied && reply.StatusCode == http.StatusRequestEntityTooLarge
}

// unsent is the fault of an insert whose block did not leave whole.
type unsent struct{ error }

func (u unsent) Unwrap() error { return u.error }

// StoredNothing reports whether an insert that failed is known to have left no rows, in the table or its views.
func StoredNothing(err error) bool {
	if _, ok := errors.AsType[unsent](err); ok || OverBodyLimit(err) {
		return true
	}
	beforeWriting := []proto.Error{proto.ErrTooManyParts, proto.ErrTooManySimultaneousQueries, proto.ErrViolatedConstraint}
	return !FromView(err) && slices.Contains(slices.Concat(beforeWriting, needOperator), Code(err))
}

// Denied reports whether the user lacks a grant.
func Denied(err error) bool { return Code(err) == proto.ErrAccessDenied }

// Passing reports whether err is a fault of the link or the server that ends by itself.
func Passing(err error) bool {
	if _, isFault := errors.AsType[*Fault](err); isFault {
		return false
	}
	return Code(err) == 0 || slices.Contains(passing, Code(err)) && !TooManyPartitions(err)
}

// MayBeData reports whether values in the rows could be the cause of err.
func MayBeData(err error) bool {
	code := Code(err)
	return code != 0 && !slices.Contains(passing, code) && !slices.Contains(needOperator, code)
}

// A Fault is something about a server that an operator has to put right. It names an option as an option.Error
// does, but is not one: the config may be right, so only a first start ends for it, and a later one waits.
type Fault struct {
	Key string
	Err error
}

// Faultf returns a Fault under an option's key.
func Faultf(key, format string, args ...any) error { return &Fault{key, fmt.Errorf(format, args...)} }

func (f *Fault) Error() string { return f.Key + ": " + f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

// Explain names the option to look at for an error at start, and makes it Temporary if it passes by itself.
func Explain(err error) error {
	_, isMistake := errors.AsType[*option.Error](err)
	_, isFault := errors.AsType[*Fault](err)
	if isMistake || isFault || err == nil {
		return err
	}
	code := Code(err)
	_, unknownHost := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	reply, replied := errors.AsType[*clickhouse.HTTPError](err)
	switch text := err.Error(); {
	case slices.Contains(wrongLogin, code):
		return Faultf("url", "has a user or password that is refused; correct it there, or in password: %w", err)
	case code == proto.ErrUnknownDatabase:
		return Faultf("url", "names a database that is missing; create it, or correct the path: %w", err)
	case code == proto.ErrAccessDenied, code == proto.ErrReadonly:
		return Faultf("url", "has a user who lacks a permission; grant it, or use another user: %w", err)
	case code == proto.ErrUnknownSetting:
		return option.Errorf("settings", "a setting, here or in the url, is unknown: %w", err)
	case code == proto.ErrSettingConstraintViolation:
		return Faultf("settings", "a setting, here or in the url, may not be changed by this user: %w", err)
	case unknownHost:
		return topology.Temporary(Faultf("url", "has a host that is unknown: %w", err))
	case untrusted:
		return Faultf("tls", "the server's certificate is not trusted; set tls.ca or tls.server_name: %w", err)
	case strings.Contains(text, "remote error: tls:"):
		return Faultf("tls", "the server refused the connection; it may need tls.cert and tls.key: %w", err)
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return Faultf("tls", "is on, but that port does not speak TLS: %w", err)
	case strings.Contains(text, "unexpected packet"), replied && reply.StatusCode < 500 && reply.StatusCode != http.StatusTooManyRequests:
		return Faultf("url", "does not lead to ClickHouse; clickhouse:// goes with port 9000 (9440 with tls), http:// with 8123 and https:// with 8443: %w", err)
	case Passing(err):
		return topology.Temporary(err)
	}
	return err
}
