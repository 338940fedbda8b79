package useragent

import (
	"slices"
	"strings"

	"github.com/ua-parser/uap-go/uaparser"

	"github.com/downspout-go/downspout/tuple"
)

var fields = [...]tuple.Field{
	{Name: "browser", Type: tuple.String},
	{Name: "browser_version", Type: tuple.String},
	{Name: "os", Type: tuple.String},
	{Name: "os_version", Type: tuple.String},
	{Name: "device", Type: tuple.String},
	{Name: "device_brand", Type: tuple.String},
	{Name: "device_type", Type: tuple.String},
	{Name: "bot", Type: tuple.Bool},
}

// values has one value, or nil, for each of the fields.
type values [len(fields)]any

// tools are programs that the rules know by name, but do not count as crawlers.
var tools = []string{
	"curl", "Wget", "Python Requests", "Python aiohttp", "Go-http-client", "Apache-HttpClient", "Java", "axios", "libwww-perl",
	"PostmanRuntime", "HeadlessChrome", "PhantomJS",
}

// probes are the starts of health checks' headers.
var probes = []string{"kube-probe/", "ELB-HealthChecker/", "GoogleHC/", "Prometheus/"}

var desktops = []string{"Windows", "Mac OS X", "Linux", "Ubuntu", "Fedora", "Debian", "Chrome OS", "FreeBSD", "OpenBSD"}

func (r *rules) describe(header string) *values {
	if header == "" || header == "-" {
		return new(values)
	}
	browser, os, device := r.parse(header)
	has := func(word string) bool { return strings.Contains(header, word) }
	var kind string
	switch {
	case device.Family == "Spider", slices.Contains(tools, browser.Family),
		slices.ContainsFunc(probes, func(probe string) bool { return strings.HasPrefix(header, probe) }):
		kind = "bot"
		device = uaparser.Device{}
	case has("SMART-TV"), has("SmartTV"), has("HbbTV"), has("AppleTV"), has("Android TV"), has("CrKey"):
		kind = "tv"
	case has("iPad"), os.Family == "Android" && (has("Tablet") || has("Safari") && !has("Mobi")):
		kind = "tablet"
	case has("Mobi"), os.Family == "Android", os.Family == "iOS":
		kind = "mobile"
	case slices.Contains(desktops, os.Family) || has("X11"):
		kind = "desktop"
	}
	brand := device.Brand
	if strings.HasPrefix(brand, "Generic") { // The rules' word for a maker that they do not know.
		brand = ""
	}
	v := values{browser.Family, browser.Major, os.Family, os.Major, device.Family, brand, kind, kind == "bot"}
	for i, value := range v {
		if value == "" || value == "Other" {
			v[i] = nil
		}
	}
	return &v
}
