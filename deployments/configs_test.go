package deployments

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func decode[T any](t *testing.T, path string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(read(t, path)), &value); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return value
}

func check(t *testing.T, config string, args ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "downspout.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	if service.New().Execute(t.Context(), append([]string{"check", "--offline", "-c", path}, args...), &output, &output) != 0 {
		t.Error(&output)
	}
}

type compose struct {
	Services map[string]struct {
		Environment map[string]string
		Grace       time.Duration `yaml:"stop_grace_period"`
	}
}

func TestThePackagesConfigPassesCheck(t *testing.T) { check(t, read(t, "systemd/downspout.yaml")) }

func TestTheComposeConfigPassesCheck(t *testing.T) {
	for name := range decode[compose](t, "compose/compose.yaml").Services["downspout"].Environment {
		t.Setenv(name, "password")
	}
	check(t, read(t, "compose/downspout/downspout.yaml"))
}

func TestTheChartsConfigPassesCheck(t *testing.T) {
	config := decode[struct{ Config string }](t, "helm/downspout/values.yaml").Config
	number := regexp.MustCompile(`\{\{.*?\}\}`)
	var args []string
	for _, arg := range regexp.MustCompile(`(?m)- (--set=.*)$`).FindAllStringSubmatch(read(t, "helm/downspout/templates/statefulset.yaml"), -1) {
		args = append(args, number.ReplaceAllString(arg[1], "1"))
	}
	if len(args) == 0 {
		t.Fatal("found none of the chart's arguments")
	}
	check(t, config, args...)
	check(t, config, append(args, "--set=state=file://"+t.TempDir())...)
}

func TestSupervisorsWaitLongerThanGrace(t *testing.T) {
	var defaults engine.Options
	if err := option.Complete(&defaults); err != nil {
		t.Fatal(err)
	}
	unit, _ := time.ParseDuration(regexp.MustCompile(`TimeoutStopSec=(.*)`).FindStringSubmatch(read(t, "systemd/downspout.service"))[1])
	for name, wait := range map[string]time.Duration{"systemd": unit, "Compose": decode[compose](t, "compose/compose.yaml").Services["downspout"].Grace} {
		if wait <= defaults.Grace {
			t.Errorf("%s kills after %s, and grace is %s", name, wait, defaults.Grace)
		}
	}
}
