package config

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

var reference = regexp.MustCompile(`\$?\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

// expand replaces ${VAR} and ${VAR:-default}; $${ is a literal ${. In a log format, a name with lower-case
// letters is nginx's, and stays.
func expand(path, text string) (expanded string, err error) {
	isFormat := slices.Contains(strings.Split(path, "."), "format")
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		match := reference.FindStringSubmatch(found)
		name, fallback := match[1], match[2]
		value, isSet := os.LookupEnv(name)
		switch {
		case strings.HasPrefix(found, "$$"):
			return found[1:]
		case isFormat && fallback == "" && name != strings.ToUpper(name):
			return found
		case value == "" && fallback != "":
			return strings.TrimPrefix(fallback, ":-")
		case !isSet:
			err = fmt.Errorf("the environment variable %s is not set; set it, or write ${%s:-default}", name, name)
		}
		return value
	}), err
}
