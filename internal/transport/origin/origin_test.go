package origin

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestListed(t *testing.T) {
	patterns := []string{"https://Game.example.com:443/", "https://*.cdn.example.com", "http://[::1]:8080", "http://localhost:*"}
	if err := Check(patterns); err != nil {
		t.Fatal(err)
	}
	for page, want := range map[string]bool{
		"https://game.example.com": true, "https://a.cdn.example.com": true, "http://[::1]:8080": true, "http://localhost:5173": true,
		"http://game.example.com": false, "https://game.example.com:8443": false, "https://game.example.com.example.org": false,
		"https://acdn.example.com": false, "http://1:8080": false, "null": false,
	} {
		if Listed(patterns, page) != want || !Listed([]string{"*"}, page) {
			t.Errorf("%s: want %v, and true for *", page, want)
		}
	}
	for _, bad := range []string{"", "example.com", "https://example.com/play", "https://", `"https://example.com"`, "https://a.example;", "https://bücher.example"} {
		if Check([]string{bad}) == nil {
			t.Errorf("%q passes for an origin", bad)
		}
	}
}

func TestLocal(t *testing.T) {
	guarded := Local(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, c := range []struct {
		host, origin, site string
		want               int
	}{
		{"127.0.0.1:7451", "", "", 200},
		{"[::1]:7451", "", "none", 200},
		{"localhost:7451", "http://localhost:7451", "same-origin", 200},
		{"localhost:7451", "http://localhost:8080", "", 403},
		{"localhost:7451", "null", "", 403},
		{"localhost:7451", "", "same-site", 403},
		{"localhost:7451", "", "cross-site", 403},
		{"rebound.example.com:7451", "", "same-origin", 403},
		{"127.0.0.1.example.com", "", "", 403},
	} {
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.Host, r.Header = c.host, http.Header{"Origin": {c.origin}, "Sec-Fetch-Site": {c.site}}
		guarded.ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}
