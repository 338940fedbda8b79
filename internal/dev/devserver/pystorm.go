package devserver

import (
	"context"
	"path/filepath"
)

const pystormVersion = "3.1.4"

// Pystorm returns a Python that has pystorm, an independent client of Storm's multilang protocol.
func Pystorm(ctx context.Context) (python string, err error) {
	dir, err := cached("pystorm-"+pystormVersion, func(dir string) error {
		if err := run(ctx, dir, "python3", "-m", "venv", "."); err != nil {
			return err
		}
		return run(ctx, dir, filepath.Join(dir, "bin", "python"), "-m", "pip", "install", "--quiet",
			"pystorm=="+pystormVersion, "simplejson==4.3.0", "six==1.17.0")
	})
	return filepath.Join(dir, "bin", "python"), err
}
