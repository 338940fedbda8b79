package devserver

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	chproto "github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"

	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
)

// A front serves as much of ClickHouse's HTTP interface as the sink uses, from an engine that only runs SQL.
// Rows that come with a request are put in a file, and the statement is changed to read them there.
type front struct{ engine *Server }

var (
	exceptionStart = regexp.MustCompile(`Code: (\d+)\.`)
	insertHead     = regexp.MustCompile(`(?s)^(INSERT INTO .*?\))( SETTINGS .*)? FORMAT Native$`)
	notSettings    = []string{"database", "default_format", "client_protocol_version", "query", "query_id"}
)

func (f front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := f.answer(r)
	if err == nil {
		_, _ = w.Write(result)
		return
	}
	text := err.Error()
	at := exceptionStart.FindStringSubmatchIndex(text)
	if at == nil {
		http.Error(w, text, http.StatusBadGateway)
		return
	}
	w.Header().Set("X-ClickHouse-Exception-Code", text[at[2]:at[3]])
	http.Error(w, text[at[0]:], http.StatusInternalServerError)
}

func (f front) answer(r *http.Request) ([]byte, error) {
	rows, err := os.CreateTemp(f.engine.Dir, "rows-*.native")
	if err != nil {
		return nil, err
	}
	defer os.Remove(rows.Name())
	defer rows.Close()
	sql, err := statement(r, rows)
	if err != nil {
		return nil, err
	}
	// Only the engine's stand-alone server has this function.
	sql = strings.Replace(sql, "displayName()", "hostName()", 1)
	reply, err := http.Post("http://"+f.engine.Addr+"/Native", "text/plain", strings.NewReader(sql))
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	result, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		return nil, cmp.Or(err, errors.New(string(result)))
	}
	return forDriver(result)
}

// statement returns the SQL that does what a request asks, and writes the request's rows to a file.
func statement(r *http.Request, rows *os.File) (string, error) {
	parameters := r.URL.Query()
	path := sqltext.String(rows.Name())
	if sql := parameters.Get("query"); sql != "" {
		_, err := io.Copy(rows, r.Body)
		if head, structure, selects := strings.Cut(sql, " FROM input("); selects {
			return head + " FROM file(" + path + ", Native, " + strings.TrimSuffix(structure, " FORMAT Native"), err
		}
		if parts := insertHead.FindStringSubmatch(sql); parts != nil {
			sql = parts[1] + " FROM INFILE " + path + parts[2] + " FORMAT Native"
		}
		return sql, err
	}

	var sql string
	switch err := r.ParseMultipartForm(1 << 30); {
	case errors.Is(err, http.ErrNotMultipart):
		text, err := io.ReadAll(r.Body)
		if err != nil {
			return "", err
		}
		sql = string(text)
	case err != nil:
		return "", err
	default:
		sql = r.PostFormValue("query")
		for name, parts := range r.MultipartForm.Value {
			if name == "query" {
				continue
			}
			if _, err := rows.WriteString(parts[0]); err != nil {
				return "", err
			}
			sql = strings.ReplaceAll(sql, name, "file("+path+", Native, "+sqltext.String(parameters.Get(name+"_structure"))+")")
			parameters.Del(name + "_structure")
			parameters.Del(name + "_format")
		}
	}
	separator := " SETTINGS "
	for name := range parameters {
		if !slices.Contains(notSettings, name) {
			sql += separator + name + " = " + sqltext.String(parameters.Get(name))
			separator = ", "
		}
	}
	return sql, nil
}

// forDriver turns plain Native blocks into those of the protocol revision that the driver asks for.
func forDriver(plain []byte) ([]byte, error) {
	reader := chproto.NewReader(bytes.NewReader(plain))
	var revised chproto.Buffer
	for {
		block := proto.Block{ServerContext: &column.ServerContext{}}
		if err := block.Decode(reader, 0); errors.Is(err, io.EOF) {
			return revised.Buf, nil
		} else if err != nil {
			return nil, err
		}
		if err := block.Encode(&revised, clickhouse.ClientTCPProtocolVersion); err != nil {
			return nil, err
		}
	}
}
