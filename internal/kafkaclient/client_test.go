package kafkaclient

import (
	"encoding/base64"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/topology"
)

// Connecting and authenticating are tested with the spout, against a real broker.

func TestBrokersAsPeopleWriteThem(t *testing.T) {
	client, err := New([]string{"a:1, b", " [::1]:3 "}, nil, nil)
	if want := []string{"a:1", "b:9092", "[::1]:3"}; err != nil || !slices.Equal(client.seeds, want) {
		t.Errorf("got %+v, %v; want %q", client, err, want)
	}
}

func TestUnknownHostIsNamedAndRetried(t *testing.T) {
	err := new(Client).Explain("kafak:9092", &net.OpError{Op: "dial", Err: &net.DNSError{Name: "kafak", IsNotFound: true}})
	if !topology.IsTemporary(err) || IsMistake(err) || !strings.HasPrefix(err.Error(), `brokers: the host "kafak" is unknown`) {
		t.Error(err)
	}
}

func TestMSKTokenIsASignedRequestSentOverTLS(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "example", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent, "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	client, err := New([]string{"localhost:9098"}, nil, &SASL{Mechanism: mskIAM, Region: "eu-west-1"})
	if err != nil || client.tls == nil {
		t.Fatalf("%+v, %v", client, err)
	}
	_, message, err := client.sasl.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	signed, err := base64.RawURLEncoding.DecodeString(strings.TrimSuffix(strings.TrimPrefix(string(message), "n,,\x01auth=Bearer "), "\x01\x01"))
	if err != nil {
		t.Fatal(err)
	}
	request, err := url.Parse(string(signed))
	if err != nil {
		t.Fatal(err)
	}
	query := request.Query()
	if credential := query.Get("X-Amz-Credential"); query.Get("Action") != "kafka-cluster:Connect" || query.Get("X-Amz-Signature") == "" ||
		!strings.HasPrefix(credential, "AKIDEXAMPLE/") || !strings.Contains(credential, "/eu-west-1/kafka-cluster/") {
		t.Errorf("the token is %s", signed)
	}
}
