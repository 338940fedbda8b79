package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	shellBlock  = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	ownCommand  = regexp.MustCompile(`(?m)^(?:[A-Z_]+=\S+ )*downspout .*$`)
	manualFiles = map[string]string{
		"access.log": `192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl"` + "\n",
		"caddy.log":  `caddy-1  | {"ts":1773129600.5,"msg":"handled request","request":{"remote_ip":"192.0.2.1","method":"GET","uri":"/"},"status":200,"size":5}` + "\n",
		"downspout.yaml": `
http: none
spouts: {logs: {type: file, paths: access.log}}
bolts: {parse: {type: parse, input: logs, format: combined}}
sinks: {warehouse: {type: clickhouse, input: parse, url: "${CLICKHOUSE_URL}", table: access_logs, create: true}}`,
	}
)

// Each page's commands run in order, in a folder with a log and, unless the page writes it, a config.
func TestTheManualsCommandsWork(t *testing.T) {
	db := newWarehouse(t)
	pages, _ := filepath.Glob("../docs/*.md")
	configs, _ := filepath.Abs("../configs")
	for _, page := range pages {
		text, err := os.ReadFile(page)
		must(t, err)
		var script string
		for _, block := range shellBlock.FindAllString(string(text), -1) {
			for _, line := range ownCommand.FindAllString(block, -1) {
				if strings.HasPrefix(line, "downspout tune") {
					line += " --each 100ms --sizes 1000 --intervals 200ms"
				}
				script += line + "\n"
			}
		}
		dir := t.TempDir()
		must(t, os.Symlink(configs, filepath.Join(dir, "configs")))
		for name, content := range manualFiles {
			if name != "downspout.yaml" || !strings.Contains(script, "downspout init") {
				must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
			}
		}
		shell := exec.CommandContext(t.Context(), "sh", "-exc", script)
		shell.Dir = dir
		shell.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "CLICKHOUSE_URL="+db.url())
		if output, err := shell.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", page, err, output)
		}
	}
	if got := db.Query("SELECT status, count() FROM access_logs GROUP BY status"); got != "200\t1" {
		t.Errorf("getting started left %q in the table", got)
	}
}
