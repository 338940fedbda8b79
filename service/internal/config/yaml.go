package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ParseYAML returns the root of a file's only document, or nil if there is none.
func ParseYAML(file string, text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(transform.NewReader(bytes.NewReader(text), unicode.BOMOverride(transform.Nop)))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(file, text, err)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, &Error{File: file, Line: document.Line, Err: errors.New("a second YAML document starts here; remove the ---, or move the rest to another file")}
		default:
			root = document.Content[0]
			if lost := findLostValue(root); lost != nil {
				return nil, &Error{File: file, Line: lost.Line, Err: errors.New("a value that starts with & or ! needs single quotes")}
			}
		}
	}
}

// findLostValue returns a value, such as an unquoted password, that YAML has taken for an anchor or a tag.
func findLostValue(node *yaml.Node) *yaml.Node {
	isEmpty := node.Kind == yaml.ScalarNode && node.Value == ""
	hasOwnTag := node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!")
	if isEmpty && node.Anchor != "" && node.Style == 0 || hasOwnTag && node.Kind == yaml.ScalarNode ||
		isEmpty && node.Style == yaml.TaggedStyle && node.Tag != "!!null" && node.Tag != "!!str" {
		return node
	}
	for _, child := range node.Content {
		if lost := findLostValue(child); lost != nil {
			return lost
		}
	}
	return nil
}

var (
	syntaxLine    = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func syntaxError(file string, text []byte, err error) error {
	// The library quotes the value, which may be a password, and gives no line.
	if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+anchor[1]))
		return &Error{File: file, Line: bytes.Count(before, []byte("\n")) + 1,
			Err: errors.New("a value that starts with * needs single quotes, unless it names an anchor above it")}
	}
	match := syntaxLine.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	advice := "check the indentation, and put a value that holds : # [ { or % in single quotes"
	for i, content := range strings.Split(string(text), "\n") {
		if cause := pastingMistake(content); cause != "" {
			line, advice = i+1, cause
			break
		}
	}
	return &Error{File: file, Line: max(line, 1), Err: fmt.Errorf("not valid YAML (%s); %s", match[2], advice)}
}

// pastingMistake returns advice on a line that has what an editor, a web page or a chat puts in, or "".
func pastingMistake(line string) string {
	key, _, _ := strings.Cut(line, ": ")
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && strings.TrimSpace(line) != "":
		return "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		return "remove the lines with ```, which are Markdown's"
	case strings.Contains(key, "\u00a0") && !strings.Contains(key, "#"):
		return "this line has a no-break space; type an ordinary one"
	}
	return ""
}
