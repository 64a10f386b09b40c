package secret

import "testing"

func TestHideInURLs(t *testing.T) {
	for urls, want := range map[string][2]string{
		"nats://a:4222,nats://u:p@b": {"nats://a:4222,nats://x@b", "nats://a:4222,nats://b"},
		"u:p@a":                      {"x@a", "a"},
		"nats://u:123,456@a":         {"nats://x@a", "nats://a"},
		"tls://u:p,@/#?q@a":          {"tls://x@a", "tls://a"},
		"https://a/v1?key=k":         {"https://a/v1?x", "https://a/v1"},
	} {
		if got := [2]string{HideInURLs(urls, "x"), HideInURLs(urls, "")}; got != want {
			t.Errorf("%s: %q", urls, got)
		}
	}
}
