# promtool test rules config/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy deja with passing troubles raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="deja"}', values: 1x10 0 1x60}
      - {series: 'up{job="other"}', values: 0x70}
      - {series: deja_live, values: 1x10 0 1x60}
      - {series: deja_running, values: 0x8 1x60}
      - {series: deja_disk_full, values: 0x10 1 0x60}
      - {series: deja_audit_failures_total, values: 0x70}
      - {series: 'deja_restarts_total{part="brain"}', values: 0x10 1x60}
      - {series: 'deja_source_up{via="nats"}', values: 0x3 1x70}
      - {series: 'deja_source_lag_seconds{via="nats"}', values: 0x10 300x5 1x55}
      - {series: deja_cluster_refusing, values: 0x10 1 0x60}
      - {series: deja_intake_bytes, values: 10x10 100x5 10x60}
      - {series: deja_intake_max_bytes, values: 100x70}
      - {series: deja_overloads_total, values: 0x10 50x60}
      - {series: 'deja_inputs_total{via="http"}', values: 0+1000x70}
      - {series: 'deja_refused_total{via="http"}', values: 0+10x70}
      - {series: 'deja_inputs_total{via="file"}', values: 0x70}
      - {series: 'deja_refused_total{via="file"}', values: 0x70}
      - {series: deja_embedding_backlog, values: 900000-1000x70}
      # deja's own restart sets a counter back.
      - {series: deja_dead_letters_total, values: 3x10 0x60}
      - {series: deja_runaways_total, values: 1x70}
      - {series: deja_approvals_waiting, values: 1x20 0x50}
      - {series: deja_regrets_total, values: 0x30 2x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[70m])
        eval_time: 70m
        exp_samples: []

  - name: a failing scrape is an outage
    interval: 1m
    input_series:
      - {series: 'up{job="deja", instance="a"}', values: 1 0x5}
    alert_rule_test:
      - alertname: DejaDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: deja, instance: a}
            exp_annotations: &down
              summary: deja cannot be scraped. It is down, or Prometheus's token lacks the read right.

  - name: so is a target that has vanished
    interval: 1m
    input_series:
      - {series: 'up{job="deja", instance="a"}', values: 1 stale}
    alert_rule_test:
      - alertname: DejaDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: deja}
            exp_annotations: *down

  - name: a deja that answers and does no work is reported
    interval: 1m
    input_series:
      - {series: deja_live, values: 0x10}
      - {series: deja_running, values: 0x10}
      - {series: 'deja_restarts_total{part="memory"}', values: 0+1x10}
      - {series: 'deja_source_up{via="nats"}', values: 0x10}
    alert_rule_test:
      - alertname: DejaStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Work waits and nothing progresses. Restart deja.
      - alertname: DejaNotRunning
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: deja takes no input. /readyz says why.
      - alertname: DejaRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, part: memory}
            exp_annotations:
              summary: deja's memory keeps failing. The log has the cause.
      - alertname: DejaSourceDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, via: nats}
            exp_annotations:
              summary: deja is not connected to nats.

  - name: a source that stays behind is reported, and so is a partition that refuses input
    interval: 1m
    input_series:
      - {series: 'deja_source_lag_seconds{via="file"}', values: 90 90 0 90x10}
      - {series: 'deja_cluster_refusing{instance="a"}', values: 1x5}
      - {series: 'deja_cluster_refusing{instance="b"}', values: 1x5}
    alert_rule_test:
      - alertname: DejaSourceBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, via: file}
            exp_annotations:
              summary: Input via file waits more than a minute for its decision.
      - alertname: DejaPartitionRefusing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A partition is stuck, and its input is refused. Its holder's /readyz says why.

  - name: a full disk is reported, and so are the audit entries that it cost
    interval: 1m
    input_series:
      - {series: deja_disk_full, values: 0 1x5}
      - {series: deja_audit_failures_total, values: 0+1x5}
    alert_rule_test:
      - alertname: DejaDiskFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A full disk keeps deja from writing. Free some space.
      - alertname: DejaAuditFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The audit log is missing entries.

  - name: a full intake, lasting refusals, or both are one overload each
    interval: 1m
    input_series:
      - {series: 'deja_intake_bytes{instance="a"}', values: 90x15}
      - {series: 'deja_intake_max_bytes{instance="a"}', values: 100x15}
      - {series: 'deja_overloads_total{instance="b"}', values: 0+5x15}
      - {series: 'deja_intake_bytes{instance="c"}', values: 90x15}
      - {series: 'deja_intake_max_bytes{instance="c"}', values: 100x15}
      - {series: 'deja_overloads_total{instance="c"}', values: 0+5x15}
    alert_rule_test:
      - alertname: DejaOverloaded
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: &overloaded
              summary: Input comes faster than deja takes it. Give it more cores, or send less.
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: *overloaded
          - exp_labels: {severity: warning, instance: c}
            exp_annotations: *overloaded

  - name: a source is reported even when all that it sends is refused
    interval: 1m
    input_series:
      - {series: 'deja_inputs_total{via="nats"}', values: 0x20}
      - {series: 'deja_refused_total{via="nats"}', values: 0+10x20}
    alert_rule_test:
      - alertname: DejaRefusingInput
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, via: nats}
            exp_annotations:
              summary: 100% of the input via nats is broken or past a limit.

  - name: a growing backlog and regrets ask for more room
    interval: 1m
    input_series:
      - {series: deja_embedding_backlog, values: 110000+1000x20}
      - {series: deja_regrets_total, values: 0+1x20}
    alert_rule_test:
      - alertname: DejaEmbeddingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Many memories lack their vectors, and the embedder is not catching up.
      - alertname: DejaBudgetTooSmall
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Forgotten memories keep being needed. Raise memory.max_items or memory.max_bytes.

  - name: what needs a person is reported, and a single fault clears by itself
    interval: 1m
    input_series:
      - {series: deja_dead_letters_total, values: 0 1x30}
      - {series: deja_runaways_total, values: 0 1x30}
      - {series: deja_approvals_waiting, values: 1x30}
    alert_rule_test:
      - alertname: DejaDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An action or agent was given up on. `deja activity` lists it.
      - alertname: DejaRunaway
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A rule or agent was stopped for triggering itself.
      - alertname: DejaApprovalWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: An action waits for a person. `deja activity` lists it.
      - {alertname: DejaDeadLetters, eval_time: 20m, exp_alerts: []}
      - {alertname: DejaRunaway, eval_time: 20m, exp_alerts: []}
