package devserver_test

import (
	"io"
	"net"
	"testing"

	"github.com/ClickHouse/ch-go"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

func TestClickHouseOutlivesRudeClients(t *testing.T) {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	dial := func() *net.TCPConn {
		conn, err := net.Dial("tcp", db.Addr)
		if err != nil {
			t.Fatal(err)
		}
		return conn.(*net.TCPConn)
	}
	for range 5 {
		if _, err := ch.Dial(t.Context(), ch.Options{Address: db.Addr, User: "nobody"}); !ch.IsErr(err, 516) {
			t.Fatal(err)
		}

		garbage := dial()
		_, _ = garbage.Write([]byte("\x16\x03\x01 not a greeting"))
		_, _ = io.Copy(io.Discard, garbage) // The server hangs up only once it has dealt with the exception.
		_ = garbage.Close()

		reset := dial()
		client, err := ch.Connect(t.Context(), reset, ch.Options{})
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			_ = client.Do(t.Context(), ch.Query{QueryID: "cut", Body: "SELECT 1 FROM system.numbers WHERE sleep(0.05) SETTINGS max_block_size = 1"})
		}()
		const running = "SELECT count() FROM system.processes WHERE query_id = 'cut'"
		db.Await(running, "1")
		_ = reset.SetLinger(0)
		_ = reset.Close()
		db.Await(running, "0")
	}
}
