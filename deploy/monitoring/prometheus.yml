# Scrapes one node, or all of a cluster's through a gateway. Put your address in place of dsec.example.org:8443.
# dsec.token holds what `dsec token create / --right node.read` prints.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: dsec
    scheme: https
    authorization: { type: Bearer, credentials_file: /etc/prometheus/dsec.token }
    http_sd_configs:
      - url: https://dsec.example.org:8443/metrics/targets
        authorization: { type: Bearer, credentials_file: /etc/prometheus/dsec.token }

  # Only for a cluster. Name each gateway, and not a load balancer before them.
  - job_name: dsec-gateways
    scheme: https
    authorization: { type: Bearer, credentials_file: /etc/prometheus/dsec.token }
    static_configs:
      - targets: ["dsec.example.org:8443"]
