package telemetry

import (
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"
)

const sampledParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestTracestateGoesOnWithinItsLimit(t *testing.T) {
	entry := func(key string, size int) string { return key + "=" + strings.Repeat("x", size-len(key)-1) }
	most := entry("a", 127) + "," + entry("b", 127) + "," + entry("c", 127) + ","
	for _, tel := range []*Telemetry{start(t, Config{}, discard), start(t, Config{}, nil)} {
		for name, c := range map[string]struct {
			lines []string
			want  string
		}{
			"none":           {nil, ""},
			"two lines":      {[]string{"rojo=1, congo=2", "ot=th:0"}, "rojo=1,congo=2,ot=th:0"},
			"invalid":        {[]string{"a=1\r\nX: y"}, ""},
			"at the limit":   {[]string{most + entry("d", 128)}, most + entry("d", 128)},
			"past the limit": {[]string{most + entry("d", 125) + ",e=1"}, most + entry("d", 125)},
			"a long entry":   {[]string{entry("d", 129) + "," + most + "e=1"}, most + "e=1"},
		} {
			ctx, outgoing, end := tel.StartRequest(t.Context(), "match.get", map[string][]string{"traceparent": {sampledParent}, "TraceState": c.lines})
			end(nil)
			if outgoing == "" || Tracestate(ctx) != c.want {
				t.Errorf("%s: got %q and %q, want %q", name, outgoing, Tracestate(ctx), c.want)
			}
		}
	}
}

func FuzzTracestate(f *testing.F) {
	f.Add("rojo=1, congo=" + strings.Repeat("x", 250) + ",a@b=" + strings.Repeat("y", 250))
	f.Fuzz(func(t *testing.T, state string) {
		got := Tracestate(incoming(t.Context(), map[string][]string{"traceparent": {sampledParent}, "tracestate": {state}}))
		if _, err := trace.ParseTraceState(got); err != nil || len(got) > maxTracestate || strings.ContainsAny(got, "\r\n") {
			t.Errorf("%q goes on as %q (%v)", state, got, err)
		}
	})
}
