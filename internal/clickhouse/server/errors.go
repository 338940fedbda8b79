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
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ErrSilent is the cause of a call that was given up on.
var ErrSilent = errors.New("nothing was sent or received")

var (
	// hostFaults are troubles of one replica: its disk, its memory, its link to Keeper, or its shutting down.
	hostFaults = []proto.Error{
		proto.ErrNoZookeeper, proto.ErrKeeperException, proto.ErrTableIsReadOnly, proto.ErrAborted,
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
}

func (e *Exception) Error() string { return fmt.Sprintf("%s (code %d)", e.Message, e.Code) }

func asException(err error) error {
	exception := func(code proto.Error, message string) error {
		message, _, _ = strings.Cut(strings.TrimPrefix(message, "DB::Exception: "), "\n")
		return &Exception{code, message}
	}
	if e, ok := ch.AsException(err); ok {
		return exception(e.Code, e.Message)
	}
	if e, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return exception(proto.Error(e.Code), e.Message)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err // The URL holds the whole statement and its settings.
	}
	return err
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
	return Code(err) == proto.ErrTooManyParts && strings.Contains(err.Error(), "Too many partitions")
}

// FromView reports whether err arose in a materialized view, by when the table may have the rows.
func FromView(err error) bool { return strings.Contains(err.Error(), "while pushing to view") }

// Denied reports whether the user lacks a grant.
func Denied(err error) bool { return Code(err) == proto.ErrAccessDenied }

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
	case code == proto.ErrUnknownDatabase:
		return option.Errorf("url", "names a database that is missing; create it, or correct the path: %w", err)
	case code == proto.ErrAccessDenied, code == proto.ErrReadonly:
		return option.Errorf("url", "has a user who lacks a permission; grant it, or use another user: %w", err)
	case code == proto.ErrUnknownSetting, code == proto.ErrSettingConstraintViolation:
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
