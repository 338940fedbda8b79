package service_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/service"
)

// inFolder moves the test to a new folder with the given names and texts.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := errors.Join(os.MkdirAll(filepath.Dir(files[i]), 0o700), os.WriteFile(files[i], []byte(files[i+1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

const timedConf = `http { # log_format old '$status';
  log_format timed '$remote_addr - $remote_user [$time_local] "$request" ' # the usual
                   '$status $body_bytes_sent "$http_referer" "$http_user_agent" ${request_time}s;';
  include sites/*.conf;
}`

func TestInitThenRunFillsATable(t *testing.T) {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	t.Setenv("CLICKHOUSE_URL", db.URL())
	for _, c := range []struct{ table, log, args, says, columns, want string }{
		{"mixed", goodLine + "junk\n" + strings.Replace(commonLine, "192.0.2.2", "client.example", 1), "access.log",
			"1 of 3 lines cannot be read, and will be kept as dead letters:\n  access.log:2: ", "remote_addr, status", "192.0.2.1\t200\nclient.example\t404"},
		{"conf", strings.Replace(goodLine, "\n", " 0.125s;\n", 1), "--nginx-conf etc/nginx.conf", "Format: log_format timed", "request_time", "0.125"},
		{"keys", `{"at":"2026-03-10T08:00:00Z","status":200,"a.b":1.5,"x: '${HOME}` + "`" + `":"y","null":{"z":1}}`, "access.log",
			`"at" is taken for the time`, "toString(time), a_b, x_home, `null`", "2026-03-10 08:00:00.000\t1.5\ty\t{\"z\":1}"},
		{"pods", `{"kubernetes":{"pod_name":"a"},"log":` + strconv.Quote("2026-03-10T08:00:00Z stdout F "+strings.TrimSpace(goodLine)) + "}\n", "access.log",
			"in a cri envelope, in a json envelope", "pod, status", "a\t200"},
		{"otel", `{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},"scopeLogs":[{"logRecords":` +
			`[{"timeUnixNano":"1773129600000000000","body":{"stringValue":"started"}}]}]}]}`, "access.log", "Format: otlp", "service, body", "shop\tstarted"},
		{"sheet", "\ufeffTime;Status;User Agent;Tries\r\n2026-03-10 09:00:00;200;curl;3\r\n", "access.log --set bolts.parse.zone=Europe/Berlin",
			"Format: csv", "toHour(time), user_agent, tries + 1", "8\tcurl\t4"},
	} {
		t.Run(c.table, func(t *testing.T) {
			inFolder(t, "access.log", c.log, "etc/nginx.conf", timedConf, "etc/sites/a.conf", "server { access_log access.log timed; access_log copy.log; }", "copy.log", goodLine)
			stdout, _ := downspout(t, 0, "init --set http=none --table "+c.table+" "+c.args)
			expectContains(t, stdout, c.says)
			downspout(t, 0, "run")
			downspout(t, 0, "run")
			db.Await("SELECT "+c.columns+" FROM "+c.table+" ORDER BY time", c.want)

			definition := "SELECT create_table_query FROM system.tables WHERE name = '" + c.table + "'"
			created := db.Query(definition)
			db.Exec("DROP TABLE "+c.table, textOf(t, "downspout.sql"))
			db.Await(definition, created)
		})
	}
}

func TestInitListensToAChannelAndKeepsPasswordsOut(t *testing.T) {
	server := servertest.Redis(t)
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr})
	defer client.Close()
	if err := client.Do(t.Context(), "ACL", "SETUSER", "me", "on", ">s3cret", "allchannels", "allcommands").Err(); err != nil {
		t.Fatal(err)
	}
	inFolder(t)
	var output bytes.Buffer
	status := make(chan int)
	go func() {
		status <- service.New().Execute(t.Context(), strings.Fields("init --channel logs --wait 5m --redis redis://me:s3cret@"+server.Addr+
			" --clickhouse clickhouse://"+server.Addr+"?password=s3cret --set sinks.warehouse.password=s3cret"), &output, &output)
	}()
	for ended := false; !ended; {
		select {
		case got := <-status:
			if ended = true; got != 0 {
				t.Fatal(output.String())
			}
		default:
			client.Publish(t.Context(), "logs", goodLine)
		}
	}
	written := textOf(t, "downspout.yaml")
	expectContains(t, written, "channels: [logs]", "format: combined", "url: ${REDIS_URL}", "url: ${CLICKHOUSE_URL}", "password: ${WAREHOUSE_PASSWORD}")
	expectContains(t, output.String(), "export REDIS_URL=")
	if all := written + output.String() + textOf(t, "downspout.sql"); strings.Contains(all, "s3cret") {
		t.Errorf("a password is in:\n%s", all)
	}
}

func TestInitOverwritesOnlyWhenAsked(t *testing.T) {
	for _, existing := range []string{"downspout.yaml", "downspout.sql"} {
		inFolder(t, "access.log", goodLine, existing, "mine")
		_, stderr := downspout(t, 1, "init access.log")
		expectContains(t, stderr, existing+" exists", "--force")
		expectFile(t, existing, "mine")
		downspout(t, 0, "init --force access.log")
		expectContains(t, textOf(t, existing), "access_logs")
	}
	downspout(t, 0, "init -c other.yaml access.log")
	expectContains(t, textOf(t, "other.yaml"), "state: ./other-state")
}

func TestInitWritesNothingWhenItCannotTell(t *testing.T) {
	for args, want := range map[string]string{
		"":                               "name a log file",
		"missing.log":                    "missing.log",
		"empty.log":                      "the sample is empty",
		"odd.log":                        `odd.log:2: "what is this"`,
		"access.log --format haproxy":    "it fits the preset combined",
		"access.log --format combind":    `did you mean "combined"`,
		"access.log --set bolts.parse.z": "path=value",
		"access.log --clickhouse me:s3cret@nowhere": "sinks.warehouse.url: must look like",
	} {
		inFolder(t, "access.log", goodLine, "empty.log", "", "odd.log", "\nwhat is this\n")
		_, stderr := downspout(t, 1, "init "+args)
		expectContains(t, stderr, want)
		if written, _ := filepath.Glob("downspout.*"); written != nil || strings.Contains(stderr, "s3cret") {
			t.Errorf("init %s wrote %v, and said %s", args, written, stderr)
		}
	}
}

func TestInitAndTuneReadATopicAndMoveNoOffset(t *testing.T) {
	broker, db := servertest.Kafka(t), servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	topic, err := rig.NewTopic(t.Context(), broker, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer topic.Close()
	name := topic.Name
	t.Setenv("CLICKHOUSE_URL", db.URL())
	inFolder(t)
	// With more than either command wants, neither has to wait.
	const lines = 120_000
	if err := topic.Publish(t.Context(), slices.Values(slices.Repeat([][]byte{[]byte(goodLine)}, lines))); err != nil {
		t.Fatal(err)
	}
	stdout, _ := downspout(t, 0, "init --wait 5m --set http=none --set name="+name+" --topic "+name+" --brokers "+broker)
	expectContains(t, stdout, "Format: combined", "sample: 10000")
	stdout, _ = downspout(t, 0, "tune --wait 5m --sizes 1000 --intervals 50ms --each 1ms")
	expectContains(t, stdout, "Replaying 100000 rows")
	downspout(t, 0, "run --drain")
	db.Await("SELECT count() FROM access_logs", strconv.Itoa(lines))

	// Once the pipeline has caught up, the sample is the latest messages.
	stdout, stderr := downspout(t, 0, "tune --wait 5m --sizes 1000 --intervals 50ms --each 1ms")
	expectContains(t, stdout, "Replaying 100000 rows")
	if strings.Contains(stderr, "state") {
		t.Errorf("tune warns: %s", stderr)
	}
}
