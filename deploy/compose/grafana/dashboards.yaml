apiVersion: 1
providers:
  - {name: tickmesh, type: file, options: {path: /etc/grafana/dashboards}}
