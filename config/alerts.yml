# Prometheus alert rules for deja, scraped as the job `deja`.
# `promtool test rules config/alerts.test.yml` tests them.
# A full memory is deja's normal state, so nothing here fires on its size.
groups:
  - name: deja
    rules:
      - alert: DejaDown
        expr: up{job="deja"} == 0 or absent(up{job="deja"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: deja cannot be scraped. It is down, or Prometheus's token lacks the read right.

      - alert: DejaStalled
        expr: deja_live == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Work waits and nothing progresses. Restart deja.

      # Long enough for a large store to recover.
      - alert: DejaNotRunning
        expr: deja_running == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: deja takes no input. /readyz says why.

      - alert: DejaDiskFull
        expr: deja_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A full disk keeps deja from writing. Free some space.

      - alert: DejaAuditFailing
        expr: increase(deja_audit_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The audit log is missing entries.

      - alert: DejaRestarting
        expr: increase(deja_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: deja's {{ $labels.part }} keeps failing. The log has the cause.

      - alert: DejaSourceDown
        expr: deja_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: deja is not connected to {{ $labels.via }}.

      - alert: DejaSourceBehind
        expr: max_over_time(deja_source_lag_seconds[2m]) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Input via {{ $labels.via }} waits more than a minute for its decision.

      - alert: DejaPartitionRefusing
        expr: max(deja_cluster_refusing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A partition is stuck, and its input is refused. Its holder's /readyz says why.

      - alert: DejaOverloaded
        expr: deja_intake_bytes / deja_intake_max_bytes > 0.8 or rate(deja_overloads_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Input comes faster than deja takes it. Give it more cores, or send less.

      - alert: DejaRefusingInput
        expr: >-
          rate(deja_refused_total[10m])
          / (rate(deja_refused_total[10m]) + rate(deja_inputs_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input via {{ $labels.via }} is broken or past a limit."

      # /readyz fails at health.max_index_lag, 250,000 by default.
      - alert: DejaEmbeddingBehind
        expr: deja_embedding_backlog > 100000 and deriv(deja_embedding_backlog[15m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Many memories lack their vectors, and the embedder is not catching up.

      - alert: DejaDeadLetters
        expr: increase(deja_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An action or agent was given up on. `deja activity` lists it.

      - alert: DejaRunaway
        expr: increase(deja_runaways_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A rule or agent was stopped for triggering itself.

      - alert: DejaApprovalWaiting
        expr: deja_approvals_waiting > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: An action waits for a person. `deja activity` lists it.

      - alert: DejaBudgetTooSmall
        expr: increase(deja_regrets_total[1d]) > 10
        labels: {severity: info}
        annotations:
          summary: Forgotten memories keep being needed. Raise memory.max_items or memory.max_bytes.
