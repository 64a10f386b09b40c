# Three nodes on a NATS cluster of three, with Jaeger, Prometheus and Grafana. See docs/guides/deploy.md.
name: tickmesh

x-node: &node
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  # Longer than TICKMESH_DRAIN_TIMEOUT, so that a drain is never cut short.
  stop_grace_period: 75s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  secrets: [tickmesh]
  depends_on: [nats-1, nats-2, nats-3]
  healthcheck:
    test: [CMD, tickmesh, status]
    interval: 10s
    start_period: 30s

x-settings: &settings
  TICKMESH_BIND: 0.0.0.0
  TICKMESH_JOIN: node-1,node-2,node-3
  TICKMESH_SECRET_FILE: /run/secrets/tickmesh
  TICKMESH_NATS_URL: nats://node:${NODE_PASSWORD:?see docs/guides/deploy.md}@nats-1:4222,nats://node:${NODE_PASSWORD}@nats-2:4222,nats://node:${NODE_PASSWORD}@nats-3:4222
  TICKMESH_DRAIN_TIMEOUT: 60s
  TICKMESH_OTLP: http://jaeger:4318
  TICKMESH_TRACE_SAMPLE: "0.05"
  TICKMESH_LOG_FORMAT: json

x-nats: &nats
  image: nats:2.15.3
  command: [--config, /etc/nats/nats.conf]
  restart: unless-stopped

# NATS reads a variable as configuration, hence the inner quotes.
x-nats-settings: &nats-settings
  NODE_USERS: '[{user: node, password: "${NODE_PASSWORD}"}]'
  BACKEND_USERS: '[{user: backend, password: "${BACKEND_PASSWORD:?see docs/guides/deploy.md}"}]'
  SYSTEM_USERS: '[{user: system, password: "${NODE_PASSWORD}"}]'
  ROUTE_PASSWORD: '"${NODE_PASSWORD}"'
  ROUTES: '["nats://route:${NODE_PASSWORD}@nats-1:6222", "nats://route:${NODE_PASSWORD}@nats-2:6222", "nats://route:${NODE_PASSWORD}@nats-3:6222"]'

services:
  node-1:
    <<: *node
    environment:
      <<: *settings
      TICKMESH_NAME: node-1
      TICKMESH_ADVERTISE: 172.28.74.11
      TICKMESH_UDP_PORT: "7450"
      TICKMESH_PUBLIC_ADDR: ${PUBLIC_HOST:-127.0.0.1}:7450
      TICKMESH_PUBLIC_URL: http://127.0.0.1:7451
    networks: {default: {ipv4_address: 172.28.74.11}}
    ports: ["7450:7450/udp", "127.0.0.1:7451:7451"]
  node-2:
    <<: *node
    environment:
      <<: *settings
      TICKMESH_NAME: node-2
      TICKMESH_ADVERTISE: 172.28.74.12
      TICKMESH_UDP_PORT: "7460"
      TICKMESH_PUBLIC_ADDR: ${PUBLIC_HOST:-127.0.0.1}:7460
      TICKMESH_PUBLIC_URL: http://127.0.0.1:7461
    networks: {default: {ipv4_address: 172.28.74.12}}
    ports: ["7460:7460/udp", "127.0.0.1:7461:7451"]
  node-3:
    <<: *node
    environment:
      <<: *settings
      TICKMESH_NAME: node-3
      TICKMESH_ADVERTISE: 172.28.74.13
      TICKMESH_UDP_PORT: "7470"
      TICKMESH_PUBLIC_ADDR: ${PUBLIC_HOST:-127.0.0.1}:7470
      TICKMESH_PUBLIC_URL: http://127.0.0.1:7471
    networks: {default: {ipv4_address: 172.28.74.13}}
    ports: ["7470:7470/udp", "127.0.0.1:7471:7451"]

  nats-1:
    <<: *nats
    environment: {<<: *nats-settings, SERVER_NAME: nats-1}
    volumes:
      - &nats-conf ./nats.conf:/etc/nats/nats.conf:ro
      # The accounts, which keep a backend from all but the API, frames and events.
      - &accounts-conf ../../internal/storage/store/accounts.conf:/etc/nats/accounts.conf:ro
      - nats-1:/data
    ports: ["127.0.0.1:4222:4222"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-settings, SERVER_NAME: nats-2}
    volumes: [*nats-conf, *accounts-conf, "nats-2:/data"]
    ports: ["127.0.0.1:4223:4222"]
  nats-3:
    <<: *nats
    environment: {<<: *nats-settings, SERVER_NAME: nats-3}
    volumes: [*nats-conf, *accounts-conf, "nats-3:/data"]
    ports: ["127.0.0.1:4224:4222"]

  jaeger:
    image: jaegertracing/all-in-one:1.75.0
    restart: unless-stopped
    environment: {MEMORY_MAX_TRACES: "100000", COLLECTOR_OTLP_HTTP_HOST_PORT: "0.0.0.0:4318"}
    ports: ["127.0.0.1:16686:16686"]
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tickmesh.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/tickmesh.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/tickmesh.yaml:ro
      - ./grafana/tickmesh.json:/etc/grafana/dashboards/tickmesh.json:ro
    ports: ["127.0.0.1:3000:3000"]

networks:
  default:
    ipam:
      # Nodes tell each other an IP address, so theirs are fixed, outside the range that is handed out.
      config: [{subnet: 172.28.74.0/24, ip_range: 172.28.74.128/25}]

secrets:
  tickmesh: {environment: CLUSTER_SECRET}

volumes: {nats-1: {}, nats-2: {}, nats-3: {}, prometheus: {}}
