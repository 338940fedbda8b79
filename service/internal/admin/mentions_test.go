package admin_test

import (
	"encoding/json"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/service/internal/admin"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func find(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// served returns the series that the server itself makes, without their prefix.
func served(t *testing.T) []string {
	settings := admin.Settings{Listen: devserver.FreeAddr()}
	server := admin.New(settings, slog.New(slog.DiscardHandler))
	server.Show(troubled(t))
	for _, sample := range []string{engine.SampleBatchRows, engine.SampleDeliverySeconds, engine.SampleDelaySeconds, engine.SampleCheckpointSeconds} {
		server.Observe("sink", sample, 1)
	}
	if err := server.Listen(); err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	body, err := admin.Get(t.Context(), settings, "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	page, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	return find(`(?m)^(?:# TYPE )?downspout_(\w+)`, string(page))
}

// meters returns the meters that the source names. Many exist only after a fault, so no run shows them all.
func meters(t *testing.T) (names []string) {
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (path == "examples" || path == "internal/dev" || path == ".git") {
			return fs.SkipDir
		}
		if filepath.Ext(entry.Name()) == ".go" && !strings.HasSuffix(path, "_test.go") {
			names = append(names, find(`(?:\.Meter\(|\.sealFull\(|\b(?:meter\w+|Progress\w+|riskyResends) += )"(\w+)"[)\n]`, read(t, path))...)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func TestMetricsAndTheirMentionsAgree(t *testing.T) {
	t.Chdir("../../..")
	exist, kept := map[string]bool{}, map[string]bool{"absent_FIELD_total": true}
	for _, name := range served(t) {
		exist[name] = true
	}
	for _, meter := range meters(t) {
		kept[meter], exist[admin.MetricName(meter)] = true, true
	}

	manual := read(t, "docs/operations.md")
	_, tables, _ := strings.Cut(manual, "\n## Metrics\n")
	tables, _, _ = strings.Cut(tables, "\n## ")
	listed := map[string]bool{}
	for _, name := range find("`(\\w+)`", strings.Join(find(`(?m)^\|([^|]+)\|`, tables), " ")) {
		if listed[name] = true; !exist[name] && name != "absent_FIELD_total" {
			t.Errorf("operations.md lists %s, which does not exist", name)
		}
	}
	for name := range exist {
		if !listed[name] && !listed[regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")] {
			t.Errorf("operations.md does not list the metric %s", name)
		}
	}

	if !json.Valid([]byte(read(t, "deployments/monitoring/grafana.json"))) {
		t.Error("grafana.json is not JSON")
	}
	pages, _ := filepath.Glob("docs/*.md")
	for _, path := range append(pages, "deployments/monitoring/grafana.json", "deployments/monitoring/alerts.yaml") {
		text := read(t, path)
		for _, name := range find(`\bdownspout_([a-z_]*[a-z])\b`, text) {
			if !exist[name] {
				t.Errorf("%s names downspout_%s, which does not exist", path, name)
			}
		}
		for _, name := range find("`(\\w+_total)`", text) {
			if name = strings.TrimPrefix(name, "downspout_"); !exist[name] && !kept[name] && !strings.HasPrefix(name, "process_") {
				t.Errorf("%s names the counter %s, which does not exist", path, name)
			}
		}
	}
}
