package config

import "go.yaml.in/yaml/v3"

// ParseYAML reads a file that is no config, with the same tolerance and messages. An empty one gives nil.
func ParseYAML(file string, text []byte) (*yaml.Node, error) {
	root, err := parseYAML(text)
	if err != nil {
		return nil, (&Config{file: file}).syntaxError(text, err)
	}
	return root, nil
}
