# Jaeger with its traces in memory, on loopback.
service:
  extensions: [jaeger_storage, jaeger_query, remote_storage]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry: {metrics: {level: none}}
extensions:
  jaeger_storage: {backends: {memory: {memory: {max_traces: 10000}}}}
  jaeger_query:
    storage: {traces: memory}
    enable_tracing: false
    http: {endpoint: "127.0.0.1:${env:QUERY_PORT:-16686}"}
    grpc: {endpoint: "127.0.0.1:${env:GRPC_PORT:-16685}"}
  # For the UI of jaeger-query.
  remote_storage: {endpoint: "127.0.0.1:${env:STORAGE_PORT:-17271}", storage: memory}
receivers:
  otlp: {protocols: {http: {endpoint: "127.0.0.1:${env:OTLP_PORT:-4318}"}}}
exporters:
  jaeger_storage_exporter: {trace_storage: memory}
