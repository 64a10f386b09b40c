// Package origin decides which web pages may talk to a node, or to the demo.
package origin

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

var pattern = regexp.MustCompile(`^[\w*+.-]+://[\w*.:\[\]-]+/?$`)

// Check returns an error for the first pattern that could match no origin.
func Check(patterns []string) error {
	for _, p := range patterns {
		if p != "*" && !pattern.MatchString(p) {
			return fmt.Errorf("%+q is not an origin such as https://game.example.com, https://*.example.com or *, in ASCII and without a path", p)
		}
	}
	return nil
}

// Listed reports whether an origin matches a pattern, in which * stands for any text.
func Listed(patterns []string, origin string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		ok, _ := path.Match(strings.ReplaceAll(canonical(p), "[", `\[`), canonical(origin)) // an IPv6 address has brackets
		return ok || p == "*"
	})
}

// canonical spells an origin as browsers do.
func canonical(origin string) string {
	origin = strings.TrimSuffix(strings.ToLower(origin), "/")
	if strings.HasPrefix(origin, "https:") {
		return strings.TrimSuffix(origin, ":443")
	}
	return strings.TrimSuffix(origin, ":80")
}

// Of returns the origin of the pages that are served beside a WebSocket URL.
func Of(websocket string) string {
	u, err := url.Parse(websocket)
	if err != nil {
		return ""
	}
	return strings.Replace(u.Scheme, "ws", "http", 1) + "://" + u.Host
}

// Loopback reports whether a URL's host is this machine, whatever any name server says.
func Loopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// Local guards routes that have no token, since only this machine can reach them. Its browser can,
// for any page. So a request must not come from another origin, and must be addressed to loopback:
// a page that has rebound its own name to this machine is of the same origin, but not that.
func Local(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
		switch {
		case !Loopback("http://" + r.Host):
			http.Error(w, "without a secret, this route answers only at localhost or a loopback address", http.StatusForbidden)
		case from != "" && from != "http://"+r.Host && from != "https://"+r.Host, site != "" && site != "same-origin" && site != "none":
			http.Error(w, "a page from another origin may not call this route", http.StatusForbidden)
		default:
			routes.ServeHTTP(w, r)
		}
	})
}
