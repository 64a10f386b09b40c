global:
  scrape_interval: 5s
scrape_configs:
  - job_name: tickmesh
    static_configs:
      - targets: ["node-1:7451", "node-2:7451", "node-3:7451"]
