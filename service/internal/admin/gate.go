package admin

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/downspout-go/downspout/option"
)

// A gate decides who may see what.
type gate struct {
	token      option.Secret
	onLoopback bool
}

// public guards every route. On loopback it refuses other host names, through which a web page could
// reach the server by pointing its own name at 127.0.0.1.
func (g gate) public(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		addr, _ := netip.ParseAddr(host)
		if g.onLoopback && !addr.IsLoopback() && !strings.EqualFold(host, "localhost") {
			http.Error(w, "this server listens on loopback, and answers only as localhost or 127.0.0.1", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}

// private guards what shows log contents or runs code.
func (g gate) private(next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, why := g.judge(r)
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		if status != http.StatusOK {
			http.Error(w, why, status)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		next(w, r)
	})
}

// graded serves a page that is open, and says more to a caller who may see what is private.
func (g gate) graded(next func(w http.ResponseWriter, r *http.Request, trusted bool)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := g.judge(r)
		w.Header().Set("Cache-Control", "no-store")
		next(w, r, status == http.StatusOK)
	})
}

// judge returns http.StatusOK if a request may see what is private.
func (g gate) judge(r *http.Request) (status int, why string) {
	given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case fromAnotherSite(r):
		return http.StatusForbidden, "other sites' pages may not call this"
	case g.token == "" && !g.onLoopback:
		return http.StatusForbidden, "beyond loopback this needs a token; set http.token"
	case g.token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(g.token)) != 1:
		return http.StatusUnauthorized, "this needs http.token, as a bearer token"
	default:
		return http.StatusOK, ""
	}
}

// fromAnotherSite covers GET too, unlike http.CrossOriginProtection, because a GET can run a DRPC function.
func fromAnotherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "cross-site" || site == "same-site"
}
