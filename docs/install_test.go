package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fakeAptGet installs a service as Debian's packages do: it adds an init script, and has dpkg's PATH start it.
const fakeAptGet = `
[ "$1" = install ] || exit 0
echo "installing"
for argument; do
	case $argument in DPkg::Path=*) packages_path=${argument#*=} ;; esac
done
touch "$DPKG_ROOT/etc/init.d/nginx"
PATH=${packages_path%%:*}:$PATH
invoke-rc.d nginx start
deb-systemd-invoke start nginx.service
`

// The README promises that make test lists what it lacks first, and starts no system service.
func TestMissingPackagesAreAnnouncedAndTheirServicesLeftOff(t *testing.T) {
	root := t.TempDir()
	if err := os.MkdirAll(filepath.Join(root, "etc/init.d"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, script := range map[string]string{
		"apt-get":                 fakeAptGet,
		"sudo":                    `exec "$@"`,
		"invoke-rc.d":             `echo "started $1"`,
		"deb-systemd-invoke":      `echo "started $2"`,
		"update-rc.d":             `echo "update-rc.d $*"`,
		"etc/init.d/redis-server": "", // The user's own, which must stay enabled.
	} {
		if err := os.WriteFile(filepath.Join(root, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	need := exec.CommandContext(t.Context(), "../scripts/need.sh", "sh", "no-such-tool")
	need.Env = append(os.Environ(), "PATH="+root+":"+os.Getenv("PATH"), "DPKG_ROOT="+root)
	output, err := need.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	before, after, _ := strings.Cut(string(output), "installing\n")
	if !strings.Contains(before, "\n  no-such-tool\n") {
		t.Errorf("the missing package alone was not listed first:\n%s", output)
	}
	if after != "update-rc.d nginx disable\n" {
		t.Errorf("the new service was not just disabled:\n%s", output)
	}
}
