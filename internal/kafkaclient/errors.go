package kafkaclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// IsMistake reports whether err needs a change of options or permissions, rather than patience.
func IsMistake(err error) bool {
	return errors.As(err, new(*option.Error)) && !topology.IsTemporary(err)
}

// Code returns Kafka's error code within an error of either library, or zero.
func Code(err error) kafka.Error {
	if coded, ok := errors.AsType[*kerr.Error](err); ok {
		return kafka.Error(coded.Code)
	}
	code, _ := errors.AsType[kafka.Error](err)
	return code
}

// Explain turns a failure to reach the broker at addr into a sentence that names the option to look at.
func (c *Client) Explain(addr string, err error) error {
	if errors.As(err, new(*option.Error)) {
		return err
	}
	if mistake := c.explainSecurity(addr, err); mistake != nil {
		return mistake
	}
	unknown, _ := errors.AsType[*net.DNSError](err)
	failed, _ := errors.AsType[*net.OpError](err)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case unknown != nil && unknown.IsNotFound:
		err = option.Errorf("brokers",
			"the host %q is unknown; check its spelling, and the brokers' advertised.listeners", unknown.Name)
	case failed != nil && failed.Op == "dial":
		err = option.Errorf("brokers", "cannot reach %s (%w); check that Kafka runs there", addr, err)
	case len(c.Brokers()) > 0: // The options have been seen to work.
		return fmt.Errorf("the broker at %s stopped answering: %w", addr, err)
	case hungUp && c.sasl == nil && strings.Contains(err.Error(), "is SASL missing"): // franz-go has no value for it.
		err = option.Errorf("sasl", "the broker hung up on the first request, as one that expects credentials does; set sasl")
	case hungUp:
		err = option.Errorf("brokers",
			"the broker at %s hung up; unless it is restarting, check that tls and sasl suit that port", addr)
	default:
		err = option.Errorf("brokers", "%s does not answer (%w); check that Kafka runs there", addr, err)
	}
	return topology.Temporary(err)
}

// explainSecurity returns nil unless err shows a mistake in tls or sasl.
func (c *Client) explainSecurity(addr string, err error) error {
	mistake := func(key, format string, args ...any) error {
		return option.Errorf(key, "the broker at %s %w", addr, fmt.Errorf(format, args...))
	}
	remote, _ := errors.AsType[*net.OpError](err)
	switch code := Code(err); {
	case code == kafka.SASLAuthenticationFailed:
		return mistake("sasl", "refused the credentials; check them, and that they are for %s", c.sasl.Name())
	case code == kafka.UnsupportedSASLMechanism:
		return mistake("sasl.mechanism", "does not offer %s; choose a mechanism that it has enabled", c.sasl.Name())
	case code == kafka.IllegalSASLState:
		return mistake("sasl", "does not use SASL on that port; remove sasl, or use its SASL port")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return mistake("tls", "is not trusted (%w); set tls.ca or tls.server_name", err)
	case remote != nil && remote.Op == "remote error":
		return mistake("tls.cert", "refused the connection (%w); give a client certificate that it trusts", remote.Err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return mistake("tls", "does not use TLS on that port; remove tls, or use its TLS port")
	case c.tls == nil && strings.Contains(err.Error(), "tls alert record"): // franz-go has no value for it.
		return mistake("tls", "expects TLS; set tls: true")
	}
	return nil
}

// Failure returns the error of a reply's code, or nil. The subject is what was asked about.
func Failure(code int16, subject string) error {
	if code == 0 {
		return nil
	}
	return failure{kafka.Error(code), subject}
}

// A failure is a kafka.Error without its paragraph of description.
type failure struct {
	code    kafka.Error
	subject string
}

func (f failure) Unwrap() error { return f.code }

func (f failure) Error() string {
	return fmt.Sprintf("%s: %s (Kafka error %d)", f.subject, strings.ToLower(f.code.Title()), int(f.code))
}

// TopicFailure is Failure for a topic that the option key names, and that needs the given permission.
func TopicFailure(code int16, key, topic, permission string) error {
	switch kafka.Error(code) {
	case kafka.TopicAuthorizationFailed:
		return option.Errorf(key, "access to topic %q is denied; grant this client %s on it", topic, permission)
	case kafka.InvalidTopic:
		return option.Errorf(key, "%q cannot be a topic's name, which is letters, digits, dots, _ and -", topic)
	}
	return Failure(code, fmt.Sprintf("topic %q", topic))
}
