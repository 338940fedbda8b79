package devserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// cached returns a folder in the user's cache, and has fill make it the first time.
func cached(name string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "downspout", name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock") // Test packages run side by side.
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "Downloading %s into %s, once.\n", name, filepath.Dir(dir))
	staging, err := os.MkdirTemp(filepath.Dir(dir), name+"-partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if err := fill(staging); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.Rename(staging, dir)
}

// fromConda returns the path of a program of one of conda-forge's packages, which the first call downloads.
func fromConda(ctx context.Context, pkg, version, program string) (string, error) {
	dir, err := cached(pkg+"-"+version, func(dir string) error {
		for _, installer := range []string{"micromamba", "mamba", "conda"} {
			if _, err := exec.LookPath(installer); err == nil {
				return run(ctx, dir, installer, "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
					"--override-channels", "--channel", "conda-forge", pkg+"="+version)
			}
		}
		return fmt.Errorf("put micromamba, mamba or conda on the PATH, to install %s with", program)
	})
	return filepath.Join(dir, "env", "bin", program), err
}

// run runs a tool in dir, and shows its output only if it fails.
func run(ctx context.Context, dir, tool string, args ...string) error {
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", tool, strings.Join(args, " "), err, output)
	}
	return nil
}
