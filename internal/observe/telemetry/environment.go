package telemetry

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// The SDK reads most of the OTEL_* variables. Those that choose among its packages are read here.

// retry gives a collector that is busy or restarting a few seconds. Spans queue up meanwhile.
var retry = otlptracehttp.RetryConfig{Enabled: true, InitialInterval: 250 * time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: 3 * time.Second}

// choices returns those of a variable's values that are known. As the specification says, case does not
// matter, and any other value is reported and ignored.
func choices(log *slog.Logger, variable string, known ...string) (chosen []string) {
	for value := range strings.SplitSeq(strings.ToLower(os.Getenv(variable)), ",") {
		value = strings.TrimSpace(value)
		if slices.Contains(known, value) {
			chosen = append(chosen, value)
		} else if value != "" {
			log.Warn("this value is not supported, and is ignored", "variable", variable, "value", value, "supported", strings.Join(known, ", "))
		}
	}
	return chosen
}

func choice(log *slog.Logger, variable string, known ...string) string {
	return cmp.Or(choices(log, variable, known...)...)
}

func otlpVariable(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func newResource(ctx context.Context, c Config) (*resource.Resource, error) {
	res, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "tickmesh"), attribute.String("service.instance.id", c.Node)),
		resource.WithFromEnv())
	if errors.Is(err, resource.ErrPartialResource) {
		c.Log.Warn("an item that is not KEY=VALUE is ignored", "variable", "OTEL_RESOURCE_ATTRIBUTES")
		return res, nil
	}
	return res, err
}

// exporting reports whether traces are to go anywhere.
func exporting(c Config) bool {
	exporters := choices(c.Log, "OTEL_TRACES_EXPORTER", "otlp", "none")
	if choice(c.Log, "OTEL_SDK_DISABLED", "true", "false") == "true" || slices.Contains(exporters, "none") {
		if c.OTLP != "" {
			c.Log.Info("OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER has turned traces off")
		}
		return false
	}
	choices(c.Log, "OTEL_PROPAGATORS", "tracecontext", "baggage")
	return c.OTLP != "" || otlpVariable("ENDPOINT") != "" || len(exporters) > 0
}

// sdkSamples reports whether the SDK will find a sampler in the environment. For an unknown one it would trace all.
func sdkSamples(log *slog.Logger) bool {
	known := []string{"always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"}
	return choice(log, "OTEL_TRACES_SAMPLER", known...) != "" && !strings.Contains(os.Getenv("OTEL_TRACES_SAMPLER"), ",")
}

// batching gives defaults that suit a node, where the environment has not spoken.
func batching(o *sdk.BatchSpanProcessorOptions) {
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		o.MaxQueueSize = maxSpans
	}
	if os.Getenv("OTEL_BSP_SCHEDULE_DELAY") == "" {
		o.BatchTimeout = time.Second
	}
}

func newExporter(ctx context.Context, c Config) (sdk.SpanExporter, error) {
	endpoint, err := url.Parse(c.OTLP)
	if err != nil {
		return nil, errors.New("otlp: it is not a URL")
	}
	if endpoint.RawQuery != "" {
		c.Log.Warn("the query of the otlp URL is not sent; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	}
	var headers map[string]string
	if user := endpoint.User; user != nil && otlpVariable("HEADERS") == "" {
		password, _ := user.Password()
		headers = map[string]string{"authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))}
	} else if user != nil {
		c.Log.Warn("OTEL_EXPORTER_OTLP_HEADERS is sent in place of the user in the otlp URL")
	}
	endpoint.User, endpoint.RawQuery = nil, ""

	protocols := []string{"grpc", "http/protobuf", "http/json"}
	protocol := cmp.Or(choice(c.Log, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocols...), choice(c.Log, "OTEL_EXPORTER_OTLP_PROTOCOL", protocols...))
	if protocol == "grpc" {
		return grpcExporter(ctx, endpoint, headers)
	}
	return httpExporter(ctx, endpoint, headers)
}

func grpcExporter(ctx context.Context, endpoint *url.URL, headers map[string]string) (sdk.SpanExporter, error) {
	options := []otlptracegrpc.Option{otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig(retry))}
	if endpoint.Host != "" {
		options = append(options, otlptracegrpc.WithEndpointURL(endpoint.String()))
	} else if otlpVariable("ENDPOINT") == "" {
		options = append(options, otlptracegrpc.WithEndpointURL("http://localhost:4317")) // the SDK's default has TLS, and the specification's none
	}
	if headers != nil {
		options = append(options, otlptracegrpc.WithHeaders(headers))
	}
	return otlptracegrpc.New(ctx, options...)
}

func httpExporter(ctx context.Context, endpoint *url.URL, headers map[string]string) (sdk.SpanExporter, error) {
	options := []otlptracehttp.Option{otlptracehttp.WithRetry(retry)}
	if endpoint.Host != "" {
		if strings.Trim(endpoint.Path, "/") == "" {
			endpoint.Path = "/v1/traces"
		}
		options = append(options, otlptracehttp.WithEndpointURL(endpoint.String()))
	} else if otlpVariable("ENDPOINT") == "" {
		options = append(options, otlptracehttp.WithEndpointURL("http://localhost:4318/v1/traces"))
	}
	if headers != nil {
		options = append(options, otlptracehttp.WithHeaders(headers))
	}
	return otlptracehttp.New(ctx, options...)
}
