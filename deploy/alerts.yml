# Example rules for Prometheus, for a scrape job named hotcell. docs/operations.md has the metrics.
groups:
  - name: hotcell
    rules:
      - alert: HotcellDown
        expr: up{job="hotcell"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The server does not answer."}
      - alert: HotcellContained
        expr: hotcell_contained == 1
        labels: {severity: page}
        annotations: {summary: "The host is contained after a suspected escape."}
      - alert: HotcellNotAdmitting
        expr: hotcell_admitting == 0 and hotcell_contained == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Nothing is admitted. /health says why."}
      - alert: HotcellAuditLogWentBack
        expr: hotcell_audit_head < max_over_time(hotcell_audit_head[1d])
        labels: {severity: page}
        annotations: {summary: "The audit log is shorter than it was. Unless it was restored from a backup, it has been cut."}
      - alert: HotcellAuditLogNotWhole
        expr: hotcell_events_total{kind="log", action=~"broken|lost"} > 0
        labels: {severity: page}
        annotations: {summary: "The server has found the log changed, or could not write to it. Run hotcell audit check."}
      - alert: HotcellDiskFilling
        expr: predict_linear(hotcell_disk_free_bytes[1h], 6 * 3600) < hotcell_disk_min_free_bytes
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "At this rate admission stops within six hours."}
      - alert: HotcellConfigRejected
        expr: hotcell_config_rejected == 1
        labels: {severity: ticket}
        annotations: {summary: "The last reload was refused, and the next start will be too."}
      # Where most sandboxes are wasm, compare with hotcell_capacity_sandboxes_with_wasm.
      - alert: HotcellNearlyFull
        expr: sum without (tenant) (hotcell_sandboxes) > 0.9 * hotcell_capacity_sandboxes
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Over nine tenths of the sandboxes are in use."}
      - alert: HotcellSlowStarts
        expr: histogram_quantile(0.95, rate(hotcell_start_seconds_bucket[10m])) > 5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "One create in twenty waits for more than five seconds."}
      - alert: HotcellSandboxesFailing
        expr: sum without (tenant) (rate(hotcell_events_total{kind="receipt", action="failed"}[10m])) > 0.01
        labels: {severity: ticket}
        annotations: {summary: "Sandboxes are losing their agents."}
      - alert: HotcellManyDenials
        expr: sum without (kind, action) (rate(hotcell_events_total{action=~"denied|omitted"}[10m])) > 5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Tenant {{ $labels.tenant }} keeps trying what it may not."}
      - alert: HotcellUnknownEffects
        expr: hotcell_unknown_effects > 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "Writes have an unknown outcome: see `hotcell effect list --state unknown`."}
      - alert: HotcellUnrevokedLeases
        expr: hotcell_unrevoked_leases > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Credentials could not be revoked: see `hotcell lease list`."}
