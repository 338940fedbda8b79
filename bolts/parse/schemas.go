package parse

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/bolts/parse/internal/schema"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// A Registry is Confluent's schema registry, or another with its API.
type Registry struct {
	URL      option.Secret `option:"url,required" doc:"The registry, as https://[user:password@]host[:port][/path]."`
	Username string        `option:"username" doc:"The user, or the API key."`
	Password option.Secret `option:"password" doc:"The user's password, or the API secret."`
	TLS      *option.TLS   `option:"tls" doc:"The certificates for an https:// url."`
}

func (r *Registry) client() (*sr.Client, error) {
	if r == nil {
		return nil, nil
	}
	address, err := url.Parse(string(r.URL))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, option.Errorf("url", "must be like https://registry.example.com:8081")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true} // Schemas are fetched seldom.
	if transport.TLSClientConfig, err = r.TLS.Config(); err != nil {
		return nil, option.Under("tls", err)
	}
	username, password := r.Username, string(r.Password)
	if address.User != nil {
		username = address.User.Username()
		password, _ = address.User.Password()
		address.User = nil // Errors repeat the URL.
	}
	options := []sr.ClientOpt{
		sr.URLs(strings.TrimSuffix(address.String(), "/")),
		sr.HTTPClient(&http.Client{Transport: transport, Timeout: 10 * time.Second}),
	}
	if username != "" {
		options = append(options, sr.BasicAuth(username, password))
	}
	return sr.NewClient(options...)
}

// schemaFormats are the formats whose messages cannot be read without a schema.
var schemaFormats = []string{"avro", "protobuf"}

// schemaLayout returns the layout of one of the schemaFormats, and the schemas that it reads by.
func (b *Bolt) schemaLayout(name string) (*format.Layout, *schema.Set, error) {
	if b.Schema == "" && b.Registry == nil {
		return nil, nil, option.Errorf("schema", "is needed for %s: name the schema's file, or else a registry", name)
	}
	registry, err := b.Registry.client()
	if err != nil {
		return nil, nil, option.Under("registry", err)
	}
	var set *schema.Set
	if name == "avro" {
		set, err = schema.Avro(b.Schema, registry)
	} else {
		set, err = schema.Protobuf(b.Schema, b.SchemaMessage, registry)
	}
	if err != nil {
		return nil, nil, option.Under("schema", err)
	}
	return format.Decoded(name, func() format.Decoder { return set.NewDecoder() }), set, nil
}

// fetchSchemas gets those that the frame's messages need. It comes before any row is made, so that the call can be
// repeated while the registry is down.
func (e *executor) fetchSchemas(ctx context.Context) error {
	set := e.bolt.plan.schemas
	if set == nil || !set.HasRegistry() {
		return nil
	}
	return topology.Temporary(set.Fetch(ctx, func(yield func([]byte) bool) {
		for row := range e.in.Len() {
			opened, _ := e.inflater.open(e.in.Column(e.text).Bytes(row)) // It becomes a dead letter when it is parsed.
			if !yield(opened) {
				return
			}
		}
	}))
}
