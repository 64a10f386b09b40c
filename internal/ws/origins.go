package ws

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// CheckOrigins returns an error for the first pattern that could match no origin.
func CheckOrigins(patterns []string) error {
	for _, p := range patterns {
		scheme, host, _ := strings.Cut(p, "://")
		if p != "*" && (scheme == "" || host == "" || strings.ContainsAny(host, "/?#@\\ ")) {
			return fmt.Errorf("%q is not an origin such as https://game.example.com, https://*.example.com or *", p)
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
	origin = strings.ToLower(origin)
	if strings.HasPrefix(origin, "https:") {
		return strings.TrimSuffix(origin, ":443")
	}
	return strings.TrimSuffix(origin, ":80")
}

// OriginOf returns the origin of the pages that are served beside a WebSocket URL.
func OriginOf(websocket string) string {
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
