package redis

import (
	"slices"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/option"
)

// checkNames refuses an empty or repeated name in a list option.
func checkNames(key string, names []string) error {
	for i, name := range names {
		switch key := key + "." + strconv.Itoa(i); {
		case name == "":
			return option.Errorf(key, "is empty; write a name, or remove it")
		case slices.Index(names, name) < i:
			return option.Errorf(key, "%q is listed twice; remove one", name)
		}
	}
	return nil
}

func checkReclaim(after time.Duration) error {
	if after > 0 && after < time.Second {
		return option.Errorf("reclaim_after", "would take living readers for dead; make it at least 1s")
	}
	return nil
}
