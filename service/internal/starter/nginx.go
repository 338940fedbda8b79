package starter

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Nginx is what a server's config says of its access logs.
type Nginx struct {
	// Formats are the log_format directives, and the built-in combined. Those that are used come first.
	Formats []NginxFormat
	// Logs are the files that access_log names: the first in each block, since others there repeat its requests.
	Logs []string
}

// An NginxFormat is one way that the server can log.
type NginxFormat struct {
	Name string
	Text string // the directive, or a preset's name
	Used bool
}

// ReadNginx reads an nginx.conf and the files that it includes, or the output of nginx -T.
func ReadNginx(path string) (Nginx, error) {
	r := nginxReader{dir: filepath.Dir(path), logged: []bool{false}}
	if err := r.read(path); err != nil {
		return Nginx{}, err
	}
	r.Formats = append(r.Formats, NginxFormat{Name: "combined", Text: "combined"})
	var used, unused []NginxFormat
	for _, f := range r.Formats {
		if f.Used = slices.Contains(r.used, f.Name); f.Used {
			used = append(used, f)
		} else {
			unused = append(unused, f)
		}
	}
	return Nginx{Formats: append(used, unused...), Logs: r.Logs}, nil
}

type nginxReader struct {
	Nginx
	dir        string
	used, seen []string
	logged     []bool // whether each open block has given a log
}

// A token is a comment, a quoted string, a word that may have ${variables} in it, or punctuation.
var nginxToken = regexp.MustCompile(`(?s)#[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?:\$\{\w+\}|[^\s;{}])+|[;{}]`)

func (r *nginxReader) read(path string) error {
	if slices.Contains(r.seen, path) {
		return nil
	}
	r.seen = append(r.seen, path)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var words []string
	for _, token := range nginxToken.FindAllString(strings.TrimPrefix(string(text), "\ufeff"), -1) {
		switch token[0] {
		case '#':
		case ';':
			if err := r.directive(words); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			words = nil
		case '{':
			words, r.logged = nil, append(r.logged, false)
		case '}':
			words, r.logged = nil, r.logged[:max(1, len(r.logged)-1)]
		default:
			words = append(words, token)
		}
	}
	return nil
}

func (r *nginxReader) directive(words []string) error {
	if len(words) < 2 {
		return nil
	}
	switch first := strings.Trim(words[1], `"'`); words[0] {
	case "log_format":
		// Each quoted piece gets a line, as it usually has.
		text := strings.Join(words[:2], " ")
		for _, word := range words[2:] {
			if strings.HasPrefix(word, "escape=") {
				text += " " + word
			} else {
				text += "\n  " + word
			}
		}
		r.Formats = append(r.Formats, NginxFormat{Name: first, Text: text + ";"})
	case "access_log":
		if first != "off" {
			r.used = append(r.used, strings.Trim(append(words, "combined")[2], `"'`))
		}
		if info, err := os.Stat(first); err == nil && info.Mode().IsRegular() && !r.logged[len(r.logged)-1] {
			if r.logged[len(r.logged)-1] = true; !slices.Contains(r.Logs, first) {
				r.Logs = append(r.Logs, first)
			}
		}
	case "include":
		if !filepath.IsAbs(first) {
			first = filepath.Join(r.dir, first)
		}
		paths, _ := filepath.Glob(first) // A config that was copied here may lack what it includes.
		for _, path := range paths {
			if err := r.read(path); err != nil {
				return err
			}
		}
	}
	return nil
}
