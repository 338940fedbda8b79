package kafkaclient

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	franzsasl "github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// SASL is how a client proves who it is. It is held by pointer, and nil is off.
type SASL struct {
	Mechanism  string        `option:"mechanism" default:"plain" choices:"plain,scram-sha-256,scram-sha-512,oauthbearer,aws-msk-iam" doc:"How to authenticate. aws-msk-iam uses the usual AWS credential chain, and turns on tls."`
	Username   string        `option:"username" doc:"The user or API key; with token_url, the OAuth client id."`
	Password   option.Secret `option:"password" doc:"The password or API secret; with token_url, the OAuth client secret."`
	Token      option.Secret `option:"token" doc:"For oauthbearer: a fixed token."`
	TokenURL   string        `option:"token_url" doc:"For oauthbearer: the endpoint that grants tokens for client credentials."`
	Scopes     []string      `option:"scopes" doc:"For oauthbearer: the scopes to ask token_url for."`
	Extensions []string      `option:"extensions" doc:"For oauthbearer: pairs to send with the token, such as logicalCluster=lkc-123."`
	Region     string        `option:"region" doc:"For aws-msk-iam: the cluster's AWS region, such as eu-west-1."`
}

const (
	mskIAM = "aws-msk-iam"
	// tokenTimeout is how long the endpoint that grants tokens may take.
	tokenTimeout = 10 * time.Second
)

// extension is RFC 7628's key and value.
var extension = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

func (s *SASL) mechanism() (sasl.Mechanism, error) {
	switch {
	case s == nil:
		return nil, nil
	case s.Mechanism == mskIAM:
		return s.iam()
	case s.Mechanism == "oauthbearer":
		return s.oauth()
	case s.Username == "":
		return nil, option.Errorf("username", "is required for the mechanism %s", s.Mechanism)
	case s.Password == "":
		return nil, option.Errorf("password", "is required for the mechanism %s", s.Mechanism)
	case s.Mechanism == "plain":
		return plain.Mechanism{Username: s.Username, Password: string(s.Password)}, nil
	}
	algorithm := scram.SHA256
	if s.Mechanism == "scram-sha-512" {
		algorithm = scram.SHA512
	}
	mechanism, err := scram.Mechanism(algorithm, s.Username, string(s.Password))
	if err != nil { // Its text may quote the password.
		return nil, option.Errorf("password", "it or username has a character that SCRAM forbids, such as a line break; remove it")
	}
	return mechanism, nil
}

func (s *SASL) iam() (sasl.Mechanism, error) {
	if s.Region == "" {
		return nil, option.Errorf("region", "is required for the mechanism %s; write the cluster's, such as eu-west-1", mskIAM)
	}
	return bearer{token: func(ctx context.Context) (string, error) {
		token, _, err := signer.GenerateAuthToken(ctx, s.Region)
		if err != nil {
			err = option.Errorf("sasl", "AWS gave no credentials (%w); give this process a role, a profile or keys", err)
		}
		return token, topology.Temporary(err)
	}}, nil
}

func (s *SASL) oauth() (sasl.Mechanism, error) {
	for _, pair := range s.Extensions {
		if !extension.MatchString(pair) {
			return nil, option.Errorf("extensions", "%q is not a pair; write name=value", pair)
		}
	}
	if (s.Token == "") == (s.TokenURL == "") {
		return nil, option.Errorf("token_url", "the mechanism oauthbearer takes either token_url or token; set one")
	}
	if s.Token != "" {
		return bearer{s.Extensions, func(context.Context) (string, error) { return string(s.Token), nil }}, nil
	}
	if endpoint, err := url.Parse(s.TokenURL); err != nil || endpoint.Host == "" || endpoint.User != nil {
		return nil, option.Errorf("token_url", "must be a URL without credentials, such as https://login.example.com/oauth2/token")
	}
	config := clientcredentials.Config{ClientID: s.Username, ClientSecret: string(s.Password), TokenURL: s.TokenURL, Scopes: s.Scopes}
	var (
		mu      sync.Mutex
		granted *oauth2.Token
	)
	return bearer{s.Extensions, func(ctx context.Context) (token string, err error) {
		mu.Lock()
		defer mu.Unlock()
		if granted, err = oauth2.ReuseTokenSource(granted, config.TokenSource(ctx)).Token(); err != nil {
			return "", explainGrant(err)
		}
		return granted.AccessToken, nil
	}}, nil
}

// explainGrant leaves out the endpoint's own words, which may echo the secret.
func explainGrant(err error) error {
	var refusal *oauth2.RetrieveError
	if !errors.As(err, &refusal) {
		return topology.Temporary(option.Errorf("sasl.token_url", "gave no token (%w); check the URL", err))
	}
	err = option.Errorf("sasl.token_url", "answered with status %d; check it, and username, password and scopes", refusal.Response.StatusCode)
	if status := refusal.Response.StatusCode; status >= 500 || status == 429 {
		return topology.Temporary(err)
	}
	return err
}

// bearer is the mechanism OAUTHBEARER of RFC 7628, which kafka-go lacks.
type bearer struct {
	extensions []string
	token      func(context.Context) (string, error)
}

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b.token(ctx)
	parts := append([]string{"n,,", "auth=Bearer " + token}, b.extensions...)
	return b, []byte(strings.Join(parts, "\x01") + "\x01\x01"), err
}

// Next ends the conversation: a challenge only ever describes a refusal.
func (bearer) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	if len(challenge) > 0 {
		return false, nil, kafka.SASLAuthenticationFailed
	}
	return true, nil, nil
}

// franzMechanism lends one of kafka-go's mechanisms to franz-go.
type franzMechanism struct{ sasl.Mechanism }

func (m franzMechanism) Authenticate(ctx context.Context, _ string) (franzsasl.Session, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	conversation, first, err := m.Start(ctx)
	return franzSession{conversation}, first, err
}

type franzSession struct{ sasl.StateMachine }

// Challenge needs no context, since only the start of a conversation uses the network.
func (s franzSession) Challenge(challenge []byte) (bool, []byte, error) {
	return s.Next(context.Background(), challenge)
}
