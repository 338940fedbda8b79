package kafka

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/option"
	kafkasink "github.com/downspout-go/downspout/sinks/kafka"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

const password = "s3cret-of-the-test"

// An ownBroker has a listener for each way to connect, and may be restarted.
type ownBroker struct {
	*devserver.Server
	sasl, saslTLS, mutual string
	// Each proxy has a listener that advertises it.
	proxies [2]*faultproxy.Proxy
	// pem is a certificate with its key. It is the authority, the broker's and the client's.
	pem string
}

func TestOwnBroker(t *testing.T) {
	t.Parallel()
	b := startOwnBroker(t)
	var running sync.WaitGroup // They mostly wait, so they need not take turns as parallel tests do.
	for name, test := range map[string]func(*testing.T){
		"authentication": b.testAuthentication, "mistakes": b.testMistakes, "permissions": b.testPermissions,
		"silent links": b.testSilentLinks, "an owner that is cut off": b.testTakeover,
	} {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
	t.Run("restart", b.testRestart)
}

func startOwnBroker(t *testing.T) *ownBroker {
	b := &ownBroker{sasl: devserver.FreeAddr(), saslTLS: devserver.FreeAddr(), mutual: devserver.FreeAddr(), pem: selfSigned(t)}
	listeners := fmt.Sprintf("PLAINTEXT://{broker},SASL_PLAINTEXT://%s,SASL_SSL://%s,SSL://%s", b.sasl, b.saslTLS, b.mutual)
	advertised := listeners
	for i := range b.proxies {
		behind := devserver.FreeAddr()
		proxy, err := faultproxy.Start(behind)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(proxy.Close)
		b.proxies[i] = proxy
		listeners += fmt.Sprintf(",PROXY%d://%s", i, behind)
		advertised += fmt.Sprintf(",PROXY%d://%s", i, proxy.Addr)
	}
	const modules = "org.apache.kafka.common.security."
	plain := fmt.Sprintf(`.plain.sasl.jaas.config=%splain.PlainLoginModule required user_ann=%q;`, modules, password)
	var err error
	b.Server, err = devserver.StartKafka(t.Context(),
		"listeners=CONTROLLER://{controller},"+listeners, "advertised.listeners="+advertised,
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PROXY0:PLAINTEXT,PROXY1:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
		"num.network.threads=1", "group.min.session.timeout.ms=1000",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+b.pem, "ssl.truststore.type=PEM", "ssl.truststore.location="+b.pem,
		"listener.name.ssl.ssl.client.auth=required",
		"listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN", "listener.name.sasl_plaintext"+plain,
		"listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER", "listener.name.sasl_ssl"+plain,
		"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config="+modules+"scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config="+modules+"scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.oauthbearer.sasl.jaas.config="+modules+`oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS", "allow.everyone.if.no.acl.found=true")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

func selfSigned(t *testing.T) string {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	path := filepath.Join(t.TempDir(), "both.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	if err := errors.Join(keyErr, certificateErr, privateErr, os.WriteFile(path, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// token is an unsigned JWT, which is what a broker validates by default.
func token(lifetime time.Duration) string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	return encode(`{"alg":"none"}`) + "." + encode(fmt.Sprintf(`{"sub":"ann","iat":1,"exp":%d}`, time.Now().Add(lifetime).Unix())) + "."
}

func tokenEndpoint(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "ann" || secret != password || r.FormValue("scope") != "kafka" {
			http.Error(w, "no client has the secret "+secret+r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token(time.Hour))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type connection struct {
	addr string
	tls  *option.TLS
	sasl *SASL
}

func (f *fixture) spoutVia(c connection) *Spout {
	spout := f.spout()
	spout.Brokers, spout.TLS, spout.SASL = []string{c.addr}, c.tls, c.sasl
	return spout
}

func (f *fixture) writeVia(c connection, messages ...string) *topologytest.Running {
	topo := topology.New("writer")
	topo.Spout("in", topologytest.Messages(messages...))
	topo.Bolt("out", &kafkasink.Sink{Brokers: []string{c.addr}, TLS: c.tls, SASL: c.sasl, Topic: f.topic, Value: "_raw"}).From("in")
	return topologytest.Start(f, topo, engine.Options{})
}

func (b *ownBroker) testAuthentication(t *testing.T) {
	f, trust := fixtureAt(t, b.Addr, 1), &option.TLS{CA: b.pem}
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		_, err := f.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "ann", Mechanism: mechanism, Iterations: 4096, Password: password}})
		f.must(err)
	}
	f.createTopic(f.topic + "-later") // The broker applies changes in order, so it now has the users.
	for name, c := range map[string]connection{
		"mutual TLS":     {b.mutual, &option.TLS{CA: b.pem, Cert: b.pem, Key: b.pem}, nil},
		"PLAIN":          {b.sasl, nil, &SASL{Username: "ann", Password: password}},
		"PLAIN over TLS": {b.saslTLS, trust, &SASL{Username: "ann", Password: password}},
		"SCRAM-SHA-256":  {b.saslTLS, trust, &SASL{Mechanism: "scram-sha-256", Username: "ann", Password: password}},
		"SCRAM-SHA-512":  {b.saslTLS, trust, &SASL{Mechanism: "scram-sha-512", Username: "ann", Password: password}},
		"a fixed token":  {b.saslTLS, trust, &SASL{Mechanism: "oauthbearer", Token: option.Secret(token(time.Hour)), Extensions: []string{"logicalCluster=lkc-1"}}},
		"granted tokens": {b.saslTLS, trust, &SASL{Mechanism: "oauthbearer", TokenURL: tokenEndpoint(t), Username: "ann", Password: password, Scopes: []string{"kafka"}}},
	} {
		t.Log(name)
		f.sent = append(f.sent, name)
		f.must(f.writeVia(c, name).Wait())
		f.drain(f.spoutVia(c))
		f.expect(f.sent)
	}
}

func (b *ownBroker) testMistakes(t *testing.T) {
	f, trust := fixtureAt(t, b.Addr, 1), &option.TLS{CA: b.pem}
	const wrong = "wrong-" + password
	ann, stranger := &SASL{Username: "ann", Password: password}, selfSigned(t)
	for _, c := range []struct {
		connection
		want    string
		retried bool
	}{
		{connection{b.sasl, nil, &SASL{Username: "ann", Password: wrong}}, "sasl: the broker at " + b.sasl + " refused the credentials", false},
		{connection{b.saslTLS, trust, &SASL{Mechanism: "scram-sha-512", Username: "ann", Password: wrong}}, "sasl: the broker at " + b.saslTLS + " refused the credentials", false},
		{connection{b.saslTLS, trust, &SASL{Mechanism: "oauthbearer", Token: option.Secret(token(-time.Hour))}}, "refused the credentials", false},
		{connection{b.saslTLS, trust, &SASL{Mechanism: "oauthbearer", TokenURL: tokenEndpoint(t), Username: "ann", Password: wrong}}, "sasl.token_url: answered with status 401", false},
		{connection{b.sasl, nil, &SASL{Mechanism: "scram-sha-256", Username: "ann", Password: password}}, "sasl.mechanism: the broker at " + b.sasl + " does not offer SCRAM-SHA-256", false},
		{connection{b.Addr, nil, ann}, "sasl: the broker at " + b.Addr + " does not use SASL", false},
		{connection{b.sasl, nil, nil}, "sasl: the broker hung up", true},
		{connection{b.saslTLS, nil, ann}, "tls: the broker at " + b.saslTLS + " expects TLS", false},
		{connection{b.saslTLS, &option.TLS{CA: stranger}, ann}, "tls: the broker at " + b.saslTLS + " is not trusted", false},
		{connection{b.mutual, trust, nil}, "tls", true}, // The broker's alert can be overtaken by its hanging up.
		{connection{b.Addr, trust, nil}, "check that tls and sasl suit that port", true},
	} {
		_, err := f.check(f.spoutVia(c.connection))
		expectError(t, err, c.want)
		run := f.start(f.spoutVia(c.connection))
		if !c.retried {
			expectError(t, run.Wait(), c.want)
		} else if c.addr != b.mutual {
			f.expectLog(run, c.want)
		}
		if run.Kill(); strings.Contains(fmt.Sprint(err, run.Wait(), run.Logs()), password) {
			t.Errorf("the password is shown: %v", err)
		}
	}
}

func (b *ownBroker) testPermissions(t *testing.T) {
	ann := connection{b.sasl, nil, &SASL{Username: "ann", Password: password}}
	// Once a resource has any ACL, whatever that does not allow is denied.
	allowOnly := func(f *fixture, acl *kadm.ACLBuilder, operation kadm.ACLOperation) {
		_, err := f.admin.CreateACLs(t.Context(), acl.ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:ann").Operations(operation))
		f.must(err)
		f.createTopic(f.topic + "-later")
	}
	for _, operation := range []kadm.ACLOperation{kadm.OpDescribe, kadm.OpCreate} {
		for _, resource := range []string{"topic", "group"} {
			f := fixtureAt(t, b.Addr, 1)
			f.send(1)
			f.drain(f.spoutVia(ann))
			f.send(1)
			want := fmt.Sprintf("topics: access to topic %q is denied; grant this client Read", f.topic)
			if resource == "topic" {
				allowOnly(f, kadm.NewACLs().Topics(f.topic), operation)
				expectError(t, f.writeVia(ann, "message").Wait(), fmt.Sprintf("topic: access to topic %q is denied; grant this client Write", f.topic))
			} else {
				want = fmt.Sprintf("group: access to group %q is denied; grant this client Read", f.topic)
				allowOnly(f, kadm.NewACLs().Groups(f.topic), operation)
			}
			_, err := f.check(f.spoutVia(ann))
			expectError(t, err, want)
			expectError(t, f.start(f.spoutVia(ann)).Wait(), want)
		}
	}

	// Once it is running, it waits for the operator.
	f := fixtureAt(t, b.Addr, 1)
	run := f.start(f.spoutVia(ann))
	f.send(5)
	f.expect(f.sent)
	acl := kadm.NewACLs().Topics(f.topic)
	allowOnly(f, acl, kadm.OpDescribe)
	f.send(5)
	f.expectLog(run, "is denied")
	f.send(5)
	_, err := f.admin.DeleteACLs(t.Context(), acl.AllowHosts())
	f.must(err)
	f.expect(f.sent)
}

func (b *ownBroker) testSilentLinks(t *testing.T) {
	f := fixtureAt(t, b.Addr, 2)
	spout := f.spoutVia(connection{addr: b.proxies[0].Addr})
	spout.patience, spout.surveyPeriod = 500*time.Millisecond, time.Hour
	run := f.start(spout)
	for _, fault := range []func(){b.proxies[0].Drop, b.proxies[0].Silence} {
		f.send(100, 0, 1)
		f.expect(f.sent)
		fault()
	}
	f.send(100, 0, 1)
	f.expect(f.sent)
	f.expectCommitted(len(f.sent))
	f.expectLog(run, "reading from Kafka works again")
}

func (b *ownBroker) testTakeover(t *testing.T) {
	f := fixtureAt(t, b.Addr, 2)
	spout := f.spoutVia(connection{addr: b.proxies[1].Addr})
	spout.SessionTimeout = 3 * time.Second
	f.start(spout)
	f.send(100, 0, 1)
	f.expectCommitted(100)
	standby := topologytest.Start(t, f.topology(f.spout()), engine.Options{})
	f.expectLog(standby, "this one is a standby")
	b.proxies[1].Close()
	f.send(100, 0, 1)
	f.expect(f.sent)
	f.expectLog(standby, "is another process's")
}

func (b *ownBroker) testRestart(t *testing.T) {
	f := fixtureAt(t, b.Addr, 2)
	running := f.start(f.spout())
	f.send(100, 0, 1)
	f.expect(f.sent)
	b.Kill()
	f.expectLog(running, "reading from Kafka failed; retrying until it works")

	// A spout and a sink that start during the outage wait too.
	late, spout := *f, f.spout()
	late.sink, late.state, spout.Group = newSink(), t.TempDir(), f.topic+"-late"
	f.expectLog(late.start(spout), "brokers: cannot reach "+b.Addr)
	f.sent = append(f.sent, "written by the sink")
	writer := f.writeVia(connection{addr: b.Addr}, "written by the sink")

	f.must(b.Start(t.Context()))
	f.must(writer.Wait())
	f.produce(f.client(kgo.UnknownTopicRetries(-1)), f.records(100, 0, 1)...)
	f.expect(f.sent)
	late.expect(f.sent)
	f.expectCommitted(len(f.sent))
	f.expectMeter(running, "gaps_total", 0)
}
