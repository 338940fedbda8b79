package option

import "log/slog"

// A Secret is a password, or a URL that may hold one. It prints as a placeholder; string(secret) is its value.
type Secret string

const hidden = "<secret>"

func (Secret) String() string { return hidden }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return hidden }

// LogValue hides the secret from logs.
func (Secret) LogValue() slog.Value { return slog.StringValue(hidden) }

// MarshalText hides the secret from JSON and YAML.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }
