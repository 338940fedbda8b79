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

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// IsMistake reports whether err needs a change of options or permissions, rather than patience.
func IsMistake(err error) bool {
	return errors.As(err, new(*option.Error)) && !topology.IsTemporary(err)
}

// explain turns a failure to reach the broker at addr into a sentence that names the option to look at.
func (c *Client) explain(addr string, connected bool, err error) error {
	var (
		mistake *option.Error
		unknown *net.DNSError
		remote  *net.OpError
	)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case connected:
		return fmt.Errorf("the broker at %s stopped answering: %w", addr, err)
	case errors.As(err, &mistake):
		return err
	case errors.Is(err, kafka.SASLAuthenticationFailed):
		return option.Errorf("sasl", "the broker at %s refused the credentials; check them, and that they are for %s", addr, c.sasl.Name())
	case errors.Is(err, kafka.UnsupportedSASLMechanism):
		return option.Errorf("sasl.mechanism", "the broker at %s does not offer %s; choose a mechanism that it has enabled", addr, c.sasl.Name())
	case errors.Is(err, kafka.IllegalSASLState):
		return option.Errorf("sasl", "the broker at %s does not use SASL on that port; remove sasl, or use its SASL port", addr)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return option.Errorf("tls", "the broker at %s is not trusted (%w); set tls.ca or tls.server_name", addr, err)
	case errors.As(err, &remote) && remote.Op == "remote error":
		return option.Errorf("tls.cert", "the broker at %s refused the connection (%w); give a client certificate that it trusts", addr, remote.Err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return option.Errorf("tls", "the broker at %s does not use TLS on that port; remove tls, or use its TLS port", addr)
	case c.tls == nil && strings.Contains(err.Error(), "expecting TLS"): // kafka-go has no value for this error.
		return option.Errorf("tls", "the broker at %s expects TLS; set tls: true", addr)
	case errors.As(err, &unknown) && unknown.IsNotFound:
		err = option.Errorf("brokers", "the host %q is unknown; check its spelling, and the brokers' advertised.listeners", unknown.Name)
	case hungUp:
		err = option.Errorf("brokers", "the broker at %s hung up; unless it is restarting, check that tls and sasl suit that port", addr)
	default:
		err = option.Errorf("brokers", "cannot reach %s (%w); check that Kafka runs there", addr, err)
	}
	return topology.Temporary(err)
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
