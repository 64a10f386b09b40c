package telemetry

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// received is what a collector has got, over HTTP or gRPC.
type received struct {
	collector.UnimplementedTraceServiceServer
	mu       sync.Mutex
	spans    int
	resource map[string]string
}

func (r *received) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, batch := range request.ResourceSpans {
		r.resource = map[string]string{}
		for _, a := range batch.Resource.Attributes {
			r.resource[a.Key] = a.Value.GetStringValue()
		}
		for _, scope := range batch.ScopeSpans {
			r.spans += len(scope.Spans)
		}
	}
	return new(collector.ExportTraceServiceResponse), nil
}

func (r *received) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	var export collector.ExportTraceServiceRequest
	if err := proto.Unmarshal(body, &export); err != nil || request.URL.Path != "/v1/traces" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = r.Export(request.Context(), &export)
}

func (r *received) got() (spans int, resource map[string]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.spans, r.resource
}

func setenv(t *testing.T, pairs string) {
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func flush(t *testing.T, tel *Telemetry) {
	t.Helper()
	if !tel.Tracing() {
		return
	}
	if err := tel.provider.ForceFlush(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestTheEnvironmentNamesTheService(t *testing.T) {
	for env, want := range map[string][2]string{
		"":                  {"tickmesh", ""},
		"SERVICE_NAME=kart": {"kart", ""},
		"RESOURCE_ATTRIBUTES=service.name=b,team=a%20b":        {"b", "a b"},
		"RESOURCE_ATTRIBUTES=service.name=b SERVICE_NAME=kart": {"kart", ""},
		"RESOURCE_ATTRIBUTES=team=a,":                          {"tickmesh", "a"},
	} {
		t.Run(env, func(t *testing.T) {
			setenv(t, env)
			var r received
			tel := start(t, Config{Node: "n", Sample: 1}, r.ServeHTTP)
			traced(tel, 1, gateway.ActionTrace{})
			flush(t, tel)
			if _, got := r.got(); got["service.name"] != want[0] || got["team"] != want[1] || got["service.instance.id"] != "n" {
				t.Error(got)
			}
		})
	}
}

func TestTheEnvironmentDecidesWhatIsTraced(t *testing.T) {
	for env, want := range map[string]struct {
		sample    float64
		low, high int // of 400 commands
		warns     bool
	}{
		"SDK_DISABLED=TRUE":                                  {1, 0, 0, false},
		"SDK_DISABLED=false":                                 {1, 400, 400, false},
		"SDK_DISABLED=1":                                     {1, 400, 400, true},
		"TRACES_EXPORTER=none":                               {1, 0, 0, false},
		"TRACES_EXPORTER=zipkin,otlp":                        {1, 400, 400, true},
		"TRACES_SAMPLER=always_off":                          {1, 0, 0, false},
		"TRACES_SAMPLER=Always_On":                           {0, 400, 400, false},
		"TRACES_SAMPLER=parentbased_always_on":               {0, 400, 400, false},
		"TRACES_SAMPLER=xray":                                {0, 0, 0, true},
		"TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=0.5": {0, 140, 260, false}, // six standard deviations
	} {
		t.Run(env, func(t *testing.T) {
			setenv(t, env)
			var r received
			var warnings lines
			tel := start(t, Config{Sample: want.sample, Log: slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))}, r.ServeHTTP)
			n := traced(tel, 400, gateway.ActionTrace{})
			flush(t, tel)
			if spans, _ := r.got(); n < want.low || n > want.high || spans != 4*n || (warnings.Load() > 0) != want.warns {
				t.Errorf("%d commands were traced in %d spans, with %d warnings", n, spans, warnings.Load())
			}
		})
	}
}

func TestTracesGoOverGRPC(t *testing.T) {
	for _, c := range []struct{ env, flag string }{
		{"EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_ENDPOINT=URL", ""},
		{"EXPORTER_OTLP_PROTOCOL=http/protobuf EXPORTER_OTLP_TRACES_PROTOCOL=grpc", "URL"},
	} {
		t.Run(c.env, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			var r received
			server, address := grpc.NewServer(), strings.NewReplacer("URL", "http://"+listener.Addr().String())
			collector.RegisterTraceServiceServer(server, &r)
			go func() { _ = server.Serve(listener) }()
			t.Cleanup(server.Stop)
			setenv(t, address.Replace(c.env))
			tel := start(t, Config{Sample: 1, OTLP: address.Replace(c.flag)}, nil)
			traced(tel, 3, gateway.ActionTrace{})
			flush(t, tel)
			if spans, _ := r.got(); spans != 12 {
				t.Errorf("%d spans have come", spans)
			}
		})
	}
}

func TestTheUserInTheURLIsSentAndABusyCollectorIsAskedAgain(t *testing.T) {
	var r received
	var busy sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		status := http.StatusOK
		busy.Do(func() { status = http.StatusServiceUnavailable })
		if user, password, _ := request.BasicAuth(); user != "ann" || password != "p@ss" {
			status = http.StatusUnauthorized
		}
		w.WriteHeader(status)
		if status == http.StatusOK {
			r.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	tel := start(t, Config{Sample: 1, OTLP: strings.Replace(server.URL, "//", "//ann:p%40ss@", 1)}, nil)
	traced(tel, 1, gateway.ActionTrace{})
	flush(t, tel)
	if spans, _ := r.got(); spans != 4 {
		t.Errorf("%d spans have come", spans)
	}
}

func TestSpansThatFindTheQueueFullAreCounted(t *testing.T) {
	setenv(t, "BSP_MAX_QUEUE_SIZE=10 BSP_MAX_EXPORT_BATCH_SIZE=4 EXPORTER_OTLP_TIMEOUT=120000 BSP_EXPORT_TIMEOUT=120000")
	var r received
	tel := start(t, Config{Sample: 1}, func(w http.ResponseWriter, request *http.Request) {
		r.ServeHTTP(w, request)
		<-request.Context().Done()
	})
	traced(tel, 1, gateway.ActionTrace{})
	testkit.Await(t, "an export that stalls", func() bool { spans, _ := r.got(); return spans == 4 })
	traced(tel, 10, gateway.ActionTrace{})
	metrics := httptest.NewRecorder()
	tel.Handler().ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if !strings.Contains(metrics.Body.String(), "tickmesh_spans_lost_total 30\n") {
		t.Error(metrics.Body)
	}
}
