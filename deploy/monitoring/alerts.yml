groups:
  - name: dsec
    rules:
      - alert: DsecDown
        expr: up{job=~"dsec.*"} == 0
        for: 2m
        annotations: { summary: "{{ $labels.instance }} does not answer." }
      - alert: DsecLostSandboxes
        expr: increase(dsec_ends_total{reason="lost"}[10m]) > 0
        annotations: { summary: "{{ $labels.node }} lost sandboxes. Its log has why, under sandbox.ended." }
      - alert: DsecFailsCalls
        expr: rate(dsec_failures_total{fault="platform"}[5m]) > 0.1
        for: 5m
        annotations: { summary: "{{ $labels.node }} fails calls by its own fault. Its log has why, under request.failed." }
      - alert: DsecIsFull
        expr: dsec_admission_hindered == 1
        for: 10m
        annotations: { summary: "New sandboxes on {{ $labels.node }} wait for memory or for the CPU." }
      - alert: DsecCannotReadItsStore
        expr: increase(dsec_failed_fetches_total[5m]) > 0
        annotations: { summary: "{{ $labels.node }} fails to read images from the shared store." }
      - alert: DsecGatewayLacksEtcd
        expr: dsec_gateway_has_etcd == 0
        for: 2m
        annotations: { summary: "{{ $labels.instance }} can't reach etcd, so no token or node can be added." }
