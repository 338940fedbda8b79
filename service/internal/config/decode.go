package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/internal/optionspec"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
)

// Decode fills the option structs that targets point to from the keys at path. A key that none of them has
// is an error, unless it is one of others. Defaults are left to option.Complete.
func (c *Config) Decode(path string, targets []any, others ...string) error {
	var values []reflect.Value
	for _, target := range targets {
		if value := reflect.Indirect(reflect.ValueOf(target)); value.Kind() == reflect.Struct && value.CanSet() {
			values = append(values, value)
		}
	}
	return c.decodeStructs(path, values, others)
}

// Text returns the single value at path.
func (c *Config) Text(path string) (text string, found bool, err error) {
	c.consumed[variable(path)] = true
	if text, found = c.values.Get(path).(string); !found {
		return "", false, nil
	}
	if c.override(path) == "" {
		if text, err = expand(path, text); err != nil {
			return "", false, c.Locate(path, err)
		}
	}
	c.read[path] = text
	return text, true, nil
}

// Decoded returns the values that have been decoded under path, or else the one at it.
func (c *Config) Decoded(path string) (values []string) {
	for _, key := range slices.Sorted(maps.Keys(c.read)) {
		if strings.HasPrefix(key, path+".") {
			values = append(values, c.read[key])
		}
	}
	if value, found := c.read[path]; found && values == nil {
		return []string{value}
	}
	return values
}

// Differences returns the paths, among those decoded from either config, that the two give different values.
func (c *Config) Differences(other *Config) []string {
	all := maps.Clone(c.read)
	maps.Copy(all, other.read)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(path string) bool { return c.read[path] == other.read[path] })
}

// UnusedVariables reports an environment variable under one of the paths that no decoded option has taken.
func (c *Config) UnusedVariables(paths ...string) error {
	for _, path := range paths {
		for _, name := range variablesUnder(path) {
			if c.consumed[name] {
				continue
			}
			advice := "see docs/reference.md"
			if nearest := suggest.Nearest(name, slices.Sorted(maps.Keys(c.consumed))); nearest != "" {
				advice = "did you mean " + nearest + "?"
			}
			return &Error{File: name, Err: fmt.Errorf("names no option; %s", advice)}
		}
	}
	return nil
}

func variablesUnder(path string) (names []string) {
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); strings.HasPrefix(name, variable(path)+"_") && value != "" {
			names = append(names, name)
		}
	}
	return names
}

func (c *Config) decodeStructs(path string, structs []reflect.Value, others []string) error {
	if c.IsList(path) {
		return c.Locate(path, errors.New("takes keys and values, not a list; remove the dashes"))
	}
	known, nested := slices.Clone(others), []string(nil)
	for _, value := range structs {
		for _, spec := range optionspec.Of(value.Type()) {
			if known = append(known, spec.Key); spec.Type == secretType {
				known = append(known, spec.Key+fileSuffix)
			} else if spec.Type.Kind() == reflect.Struct {
				for _, inner := range optionspec.Of(spec.Type) {
					nested = append(nested, spec.Key+"."+inner.Key)
				}
			}
		}
	}
	keys := c.Keys(path)
	for i, key := range keys {
		if slices.Contains(known, key) {
			continue
		}
		// Inside braces a comma ends a value, so this may be the rest of a password.
		if i > 0 && slices.Contains(known, keys[i-1]+fileSuffix) && c.isBlank(join(path, key)) {
			return c.Locate(join(path, keys[i-1]), errors.New("is followed by a key with no value; if it holds a comma, put it in single quotes"))
		}
		return c.Locate(join(path, key), fmt.Errorf("unknown key; %s", hint(key, known, nested)))
	}
	for _, value := range structs {
		for _, spec := range optionspec.Of(value.Type()) {
			if err := c.decode(join(path, spec.Key), spec, value.FieldByIndex(spec.Index)); err != nil {
				return err
			}
		}
	}
	return nil
}

// isBlank reports whether a path has neither a value nor keys.
func (c *Config) isBlank(path string) bool {
	_, isText := c.values.Get(path).(string)
	return !isText && len(c.Keys(path)) == 0
}

// hint also recognises a key that belongs one level down, such as size or batch_size for batch.size.
func hint(key string, known, nested []string) string {
	for _, path := range nested {
		if above, inner := parent(path); key == inner || envName.Replace(key) == envName.Replace(path) {
			return fmt.Sprintf("write it as %s: {%s: ...}", above, inner)
		}
	}
	return suggest.Hint(key, known)
}

func (c *Config) decode(path string, spec optionspec.Spec, field reflect.Value) error {
	text, isText, err := c.Text(path)
	if err != nil {
		return err
	}
	if field.Type() == secretType {
		if text, isText, err = c.secret(path, text, isText); err != nil {
			return err
		}
	}
	kind, hasKeys := field.Kind(), len(c.Keys(path)) > 0
	_, readsText := field.Addr().Interface().(encoding.TextUnmarshaler)
	hasParts := kind == reflect.Struct || kind == reflect.Slice || kind == reflect.Pointer
	if hasParts && c.overlaps(path) {
		return c.Locate(path, errors.New("is given whole, and another override gives a part of it; put that part in the whole"))
	}
	if isText && hasParts {
		if inline := c.inline(path, text); inline != nil {
			return inline.decode(path, spec, field)
		}
	}
	switch {
	case kind == reflect.Pointer:
		return c.decodeOptional(path, spec, field, text, isText)
	case isText && kind == reflect.Slice && !readsText:
		field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		return c.decode(path, spec, field.Index(0))
	case isText:
		if err := spec.Set(field, text); err != nil {
			return c.Locate(path, err)
		}
	case kind == reflect.Struct && len(optionspec.Of(field.Type())) > 0:
		return c.decodeStructs(path, []reflect.Value{field}, nil)
	case kind == reflect.Slice && hasKeys:
		return c.decodeList(path, spec, field)
	case kind == reflect.Slice:
	case c.IsList(path):
		return c.Locate(path, errors.New("takes a single value, not a list; put it in quotes if it starts with ["))
	case hasKeys, c.isMapping(path):
		return c.Locate(path, errors.New("takes a single value, not keys; put it in quotes if it starts with { or holds a colon"))
	}
	return nil
}

// decodeOptional decodes a struct that is off when nil. True turns it on with its defaults.
func (c *Config) decodeOptional(path string, spec optionspec.Spec, field reflect.Value, text string, isText bool) error {
	value := reflect.New(field.Type().Elem())
	_, readsText := value.Interface().(encoding.TextUnmarshaler)
	if !isText && len(c.Keys(path)) == 0 {
		// It is on if it is {}, or if a variable sets one of its options. Others may merely start with its name.
		variables := variablesUnder(path)
		if len(variables) > 0 {
			if err := c.decode(path, spec, value.Elem()); err != nil {
				return err
			}
		}
		if c.isMapping(path) || slices.ContainsFunc(variables, func(name string) bool { return c.consumed[name] }) {
			field.Set(value)
			c.read[path] = "true"
		}
		return nil
	}
	if !isText || readsText || value.Elem().Kind() != reflect.Struct {
		field.Set(value)
		return c.decode(path, spec, value.Elem())
	}
	var on bool
	if err := spec.Set(reflect.ValueOf(&on).Elem(), text); err != nil {
		return c.Locate(path, errors.New("takes true, false, or keys and values"))
	}
	if field.SetZero(); !on {
		return nil
	}
	field.Set(value)
	return c.decodeStructs(path, []reflect.Value{value.Elem()}, nil)
}

func (c *Config) decodeList(path string, spec optionspec.Spec, field reflect.Value) error {
	keys := c.Keys(path)
	if keys[0] != "0" { // One item, without the dash.
		field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		return c.decode(path, spec, field.Index(0))
	}
	field.Set(reflect.MakeSlice(field.Type(), len(keys), len(keys)))
	for i, key := range keys {
		if key != strconv.Itoa(i) {
			return c.Locate(join(path, key), fmt.Errorf("the next item of this list is number %d", i))
		}
		if c.isBlank(join(path, key)) {
			return c.Locate(join(path, key), errors.New("is empty; fill it in or remove it"))
		}
		if err := c.decode(join(path, key), spec, field.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// inline returns the values of an override that is written as [a, b] or {a: b}, or nil.
func (c *Config) inline(path, text string) *Config {
	source := c.override(path)
	if source == "" {
		return nil
	}
	root, err := ParseYAML(source, []byte(text))
	if err != nil || root == nil || root.Style&yaml.FlowStyle == 0 {
		return nil
	}
	inline := &Config{file: source, values: viper.New(), entries: map[string]*entry{"": {}}, consumed: c.consumed, read: c.read, isInline: true}
	inline.mention(path, 0)
	if inline.add(path, root, inline.values.Set) != nil {
		return nil
	}
	for _, entry := range inline.entries {
		entry.line = 0
	}
	return inline
}

var secretType = reflect.TypeFor[option.Secret]()

// fileSuffix turns the key of a secret into that of a file which holds it.
const fileSuffix = "_file"

func (c *Config) secret(path, text string, isText bool) (string, bool, error) {
	file, fromFile, err := c.Text(path + fileSuffix)
	switch {
	case err != nil || !fromFile || c.override(path) != "":
		return text, isText, err
	case isText && c.override(path+fileSuffix) == "":
		_, key := parent(path)
		return "", false, c.Locate(path+fileSuffix, fmt.Errorf("is given beside %s; keep one", key))
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", false, c.Locate(path+fileSuffix, err)
	}
	c.read[path] = strings.TrimRight(string(content), "\r\n")
	return c.read[path], true, nil
}
