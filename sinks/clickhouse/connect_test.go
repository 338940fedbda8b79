package clickhouse_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
)

var withUsers = map[string]string{
	"config.xml": `<clickhouse><users_config>users.xml</users_config>
		<access_control_improvements><select_from_system_db_requires_grant>true</select_from_system_db_requires_grant></access_control_improvements></clickhouse>`,
	"users.xml": `<clickhouse><profiles><default/><reading><readonly>1</readonly></reading>
		<timed><max_execution_time>100</max_execution_time><constraints><max_execution_time><readonly/></max_execution_time></constraints></timed></profiles><users>
		<default><password/></default>
		<writer><password>p@ss/w#rd</password><profile>timed</profile><grants><query>GRANT INSERT ON default.logs</query><query>GRANT INSERT ON default.viewed</query></grants></writer>
		<reader><password>hunter2</password><grants><query>GRANT SELECT ON default.*</query></grants></reader>
		<locked><password>hunter2</password><profile>reading</profile></locked>
		</users></clickhouse>`,
}

func TestLoginsAndGrants(t *testing.T) {
	t.Parallel()
	server := servertest.ClickHouse(t, devserver.ClickHouseOptions{HTTP: true, Files: withUsers})
	db := database{server, "clickhouse", server.Addr}
	db.table("logs", "id UInt32, v UInt8 DEFAULT 5, CONSTRAINT c CHECK id != 2", "")
	db.table("viewed", "id UInt32", "")
	db.Exec("CREATE MATERIALIZED VIEW hidden TO logs AS SELECT id FROM viewed")
	const writer = "writer:p%40ss%2Fw%23rd"
	for _, db := range []database{db, db.overHTTP()} {
		as := func(login, path, table string) *clickhouse.Sink {
			return &clickhouse.Sink{URL: option.Secret(db.scheme + "://" + login + "@" + db.addr + path), Table: table}
		}
		// INSERT is the only grant needed, even for defaults and for finding a refused row. The time limit stays as it is.
		letters(t, load(t, as(writer, "/default", "logs"), "id int, v int", []any{0, nil}, []any{1, 1}, []any{2, 2}), 1)

		apart := as("writer", "", "logs")
		apart.Password = "p@ss/w#rd"
		contains(t, check(t, apart), "fits")

		creating := as("reader:hunter2", "", "new")
		creating.Create = true
		for want, sink := range map[string]*clickhouse.Sink{
			"url: has a user or password that is refused": as("writer:hunter2", "", "logs"),
			"url: has a user or password":                 as("nobody:hunter2", "", "logs"),
			"url: names a database that is missing":       as("reader:hunter2", "/nowhere", "logs"),
			"lacks a permission|INSERT":                   as("reader:hunter2", "", "logs"),
			"lacks a permission|CREATE TABLE":             creating,
			"lacks a permission|readonly":                 as("locked:hunter2", "", "logs"),
			"table: |GRANT SHOW TABLES":                   as(writer, "", "viewed"),
			"url: must look like":                         as("writer:123/hunter2", "", "logs"),
			"percent-encode":                              as("writer:hunter2#", "", "logs"),
		} {
			reason := refused(t, sink, "id int")
			if contains(t, reason, strings.Split(want, "|")...); strings.Contains(reason, "hunter2") || strings.Contains(reason, "\n") {
				t.Errorf("not one line without the password: %s", reason)
			}
		}
	}
	db.want(t, "SELECT count(), sum(v) FROM logs", "4\t12")
}

func TestWrongPortsAreExplained(t *testing.T) {
	t.Parallel()
	db := start(t)
	other := httptest.NewServer(nil)
	defer other.Close()
	for address, want := range map[string]string{
		"clickhouse://" + db.HTTPAddr:                  "url: does not lead to ClickHouse",
		other.URL:                                      "url: does not lead to ClickHouse",
		"https://" + db.HTTPAddr:                       "tls: is on, but",
		"clickhouse://" + db.HTTPAddr + "?secure=true": "tls: is on, but",
		"clickhouse://" + db.Addr + "?compress=snappy": "url: compress must be",
		db.Addr:              "url: must look like",
		"redis://" + db.Addr: "url: must look like",
	} {
		contains(t, check(t, &clickhouse.Sink{URL: option.Secret(address), Table: "logs"}), want)
	}
}

func forward(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}

// secured puts a TLS proxy in front of db, and returns the file of its certificate. It demands
// a certificate of its clients if it is given any to trust.
func secured(t *testing.T, db database, clients *x509.CertPool) (database, string) {
	donor := httptest.NewTLSServer(nil) // It has a certificate for the loopback address.
	donor.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	config := &tls.Config{Certificates: donor.TLS.Certificates, ClientCAs: clients}
	if clients != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	listener, err := tls.Listen("tcp", devserver.FreeAddr(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", db.addr); err == nil {
				go forward(server, client)
				go forward(client, server)
			}
		}
	}()
	return database{db.Database, db.scheme, listener.Addr().String()}, ca
}

func TestTLS(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32", "")
		db, ca := secured(t, db, nil)
		sink := db.sink("logs")
		for _, sink.TLS = range []*option.TLS{{}, {CA: ca, ServerName: "other.test"}} {
			contains(t, refused(t, sink, "id int"), "tls: the server's certificate is not trusted")
		}
		for _, sink.TLS = range []*option.TLS{{CA: ca}, {Insecure: true}} {
			load(t, sink, "id int", []any{1})
		}
		db.want(t, "SELECT count() FROM logs", "2")
	})
}

// identity writes a self-signed certificate and its key.
func identity(t *testing.T) (trusting *x509.CertPool, cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "downspout"}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	secret, errSecret := x509.MarshalPKCS8PrivateKey(private)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	trusting, cert, key = x509.NewCertPool(), filepath.Join(t.TempDir(), "me.pem"), filepath.Join(t.TempDir(), "me.key")
	trusting.AppendCertsFromPEM(text)
	if err := errors.Join(err, errSecret, os.WriteFile(cert, text, 0o600),
		os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600)); err != nil {
		t.Fatal(err)
	}
	return trusting, cert, key
}

func TestMutualTLSThroughAProxy(t *testing.T) {
	t.Parallel()
	server := servertest.ClickHouse(t, devserver.ClickHouseOptions{HTTP: true, Files: withUsers})
	db := database{server, "clickhouse", server.Addr}
	db.table("logs", "id UInt32", "")
	trusted, cert, key := identity(t)
	for _, db := range []database{db, db.overHTTP()} {
		db, ca := secured(t, db, trusted)
		sink := db.sink("logs")
		sink.TLS = &option.TLS{CA: ca}
		contains(t, refused(t, sink, "id int"), "tls: the server refused the connection")
		sink.TLS = &option.TLS{CA: ca, Cert: cert, Key: key}
		load(t, sink, "id int", []any{1}) // The user has no password, and the server never sees the certificate.
		sink.URL = option.Secret(db.scheme + "://writer@" + db.addr)
		contains(t, refused(t, sink, "id int"), "user or password that is refused")
		sink.Password = "p@ss/w#rd"
		load(t, sink, "id int", []any{1})
	}
	db.want(t, "SELECT count() FROM logs", "4")
}

// replica returns the address of a front that makes db's tables look like replicas of a shard. The tests'
// server cannot write to a ReplicatedMergeTree, but two fronts share rows and tokens as replicas do.
func replica(t *testing.T, db database, shard string) database {
	disguise := strings.NewReplacer(" engine,", " concat('Replicated', tables.engine) AS engine,",
		"zookeeper_path", "'"+shard+"'", "system.replicas", "system.tables")
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: db.HTTPAddr})
		body, _ := io.ReadAll(r.In.Body)
		text := disguise.Replace(string(body))
		r.Out.Body, r.Out.ContentLength = io.NopCloser(strings.NewReader(text)), int64(len(text))
	}})
	t.Cleanup(front.Close)
	return database{db.Database, "http", front.Listener.Addr().String()}
}

// down returns the address of a host that hangs up on everyone.
func down(t *testing.T) string {
	listener, err := net.Listen("tcp", devserver.FreeAddr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func hosts(first database, others ...string) database {
	first.addr = strings.Join(append([]string{first.addr}, others...), ",")
	return first
}

func TestFailoverBetweenReplicasCountsOnce(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32", "")
	db.counted("")
	first, proxy := replica(t, db, "/one").proxied(t)
	second := replica(t, db, "/one")
	contains(t, refused(t, hosts(db, db.addr).sink("logs"), "id int"), "url: lists several hosts", "not replicated")
	contains(t, refused(t, hosts(first, replica(t, db, "/two").addr).sink("logs"), "id int"), "url: lists hosts of different shards")
	all := hosts(first, down(t), second.addr)
	contains(t, check(t, all.sink("logs")), "ReplicatedMergeTree", "last 10000")

	// The first takes a batch and its reply is lost, the next is down, and the last takes over.
	feeder, run := flowing(t, db, all.sink("logs"), engine.Options{}, "id int")
	proxy.CutReply(1000)
	feeder.Feed(1)
	awaitMeter(t, run, "rows_delivered_total", 2)
	proxy.Close()
	feeder.Feed(2)
	feeder.End()
	finish(t, run)
	db.want(t, totals, thrice(3))
	if proxy.Cuts() != 1 {
		t.Error("no reply was lost")
	}
}

func TestFailoverBetweenServersOverTCP(t *testing.T) {
	t.Parallel()
	first, second := start(t), start(t)
	first.table("logs", "id UInt32", "")
	second.table("logs", "id UInt32", "")
	sink := hosts(database{first.Database, "clickhouse", down(t)}, first.addr, second.addr).sink("logs")
	sink.Delivery = clickhouse.AtLeastOnce
	feeder, run := flowing(t, first, sink, engine.Options{}, "id int")
	first.Kill()
	feeder.Feed(1)
	feeder.End()
	finish(t, run)
	second.want(t, "SELECT * FROM logs", "1")
}

func TestDistributedTablesAreForAtLeastOnceOnly(t *testing.T) {
	t.Parallel()
	shard := start(t)
	shard.table("logs", "id UInt32", "")
	server := servertest.ClickHouse(t, devserver.ClickHouseOptions{Files: map[string]string{"config.xml": `<clickhouse><remote_servers><all><shard><replica>
		<host>127.0.0.1</host><port>` + devserver.Port(shard.Addr) + `</port></replica></shard></all></remote_servers></clickhouse>`}})
	db := database{server, "clickhouse", server.Addr}
	db.Exec("CREATE TABLE spread (id UInt32) ENGINE = Distributed(all, default, logs, rand())")
	sink := db.sink("spread")
	contains(t, refused(t, sink, "id int"), "is Distributed", "local table", "shard_by")
	sink.Delivery = clickhouse.AtLeastOnce
	load(t, sink, "id int", numbered(10)...)
	shard.want(t, "SELECT count() FROM logs", "10")
}
