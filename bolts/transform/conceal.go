package transform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// copies lists where else an access log has what a field says.
var copies = map[string][]string{
	"remote_addr": {
		"client_ip", "remote_ip", "c_ip", "ClientAddr", "ClientHost", "realip_remote_addr",
		"http_x_forwarded_for", "x_forwarded_for", "proxy_add_x_forwarded_for", "http_x_real_ip",
		"proxy_protocol_addr", "http_forwarded", "http_cf_connecting_ip", "http_true_client_ip",
		"xff", "forwarded_for", "x_original_forwarded_for", "http_x_original_forwarded_for", "request_X-Forwarded-For",
		"x_real_ip", "real_ip", "request_X-Real-Ip", "cf_connecting_ip", "true_client_ip", "x_client_ip", "x_envoy_external_address",
	},
	"uri":        {"request", "request_uri", "cs_uri", "RequestPath", "query", "args", "query_string", "cs_uri_query"},
	"path":       {"request", "uri", "request_uri", "cs_uri", "RequestPath", "document_uri", "cs_uri_stem"},
	"query":      {"request", "uri", "request_uri", "cs_uri", "RequestPath", "args", "query_string", "cs_uri_query"},
	"referer":    {"http_referer", "http_referrer", "referrer", "cs_referer", "request_Referer"},
	"user_agent": {"http_user_agent", "cs_user_agent", "request_User-Agent"},
}

// nested is the key of the object in which Caddy has all of those.
const nested = "request"

// conceal drops fields, and sees to it that no dropped or replaced value comes out under another name.
func (b *Bolt) conceal(layout *relay.Layout, d *topology.Declaration) error {
	input, err := d.Input()
	if err != nil {
		return err
	}
	offered := input.Offered()
	// The user has said what becomes of a settled field, so it is no leak.
	concealed, settled := slices.Clone(b.Drop), slices.Concat(b.Drop, b.Keep)
	former := map[string]string{} // the input's name for a field that is renamed
	for _, field := range b.Fields {
		if field.From != "" {
			former[field.Name] = cmp.Or(former[field.From], field.From)
		}
		if field.Expr != "" && slices.Contains(offered, cmp.Or(former[field.Name], field.Name)) {
			concealed = append(concealed, field.Name)
		}
		if field.Expr != "" || field.From != "" {
			settled = append(settled, field.Name)
		}
	}
	for _, name := range b.Drop {
		// A line with extra keys may have any field.
		if _, err := layout.Lookup(name); err != nil && !slices.Contains(offered, name) && !slices.Contains(offered, tuple.ExtraField) {
			return option.Under("drop", err)
		}
		if slices.Contains(b.Keep, name) {
			return option.Errorf("keep", "%q is in drop too; remove it from one of them", name)
		}
	}
	for _, name := range b.Drop {
		layout.Drop(name)
	}
	for _, name := range concealed {
		if (tuple.Field{Name: name}).IsFact() {
			continue
		}
		others := copies[cmp.Or(former[name], name)]
		if others != nil && !layout.Has(nested) && !slices.Contains(settled, nested) {
			layout.Drop(nested) // It can only be in extra.
		}
		if cmp.Or(former[name], name) == "remote_addr" {
			// An address is as often in an object of headers, under any spelling.
			kept := func(other string) bool { return slices.Contains(b.Keep, other) }
			layout.Scrub(slices.DeleteFunc(append(slices.Clone(others), "remote_addr", "forwarded"), kept)...)
		}
		var leaking []string
		for _, other := range append(slices.Clip(others), tuple.RawField) {
			if slices.Contains(settled, other) {
				continue
			}
			// A bolt that takes all facts can do without _raw, but other fields are not dropped unasked.
			wanted := d.Wanted
			if wanted.Facts = false; layout.Has(other) && wanted.Wants(tuple.Field{Name: other}) {
				leaking = append(leaking, other)
			}
			layout.Drop(other)
		}
		if list := strings.Join(leaking, ", "); list != "" {
			return option.Errorf("keep", "%q is dropped or replaced, but its value would still come out in %s; write drop: [%[2]s], "+
				"or keep: [%[2]s] if that is no secret", name, list)
		}
	}
	return nil
}
