# Prometheus alert rules. With the Prometheus operator, this is the spec of a PrometheusRule.
groups:
  - name: sideclaw
    rules:
      - alert: SideclawLinkDown
        expr: sideclaw_link_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no link to {{ $labels.link }}"

      # A link that is merely away has the alert above.
      - alert: SideclawProblem
        expr: sideclaw_problems{code!~".*_unreachable"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.code }}; `sideclaw status` has the remedy"

      - alert: SideclawBacklog
        expr: sideclaw_tasks_queued > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tasks wait for the agent on {{ $labels.instance }}"

      - alert: SideclawAnswersWaiting
        expr: sideclaw_answers_undelivered > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} answers on {{ $labels.instance }} have not reached their network"

      # The second half catches the first drop, with which the series appears.
      - alert: SideclawAnswerDropped
        expr: |
          increase(sideclaw_deliveries_total{delivery="dropped"}[15m]) > 0
          or (sideclaw_deliveries_total{delivery="dropped"} > 0 unless sideclaw_deliveries_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gave up delivering an answer"

      - alert: SideclawTasksFailing
        expr: |
          sum without (kind, outcome, reason) (increase(sideclaw_tasks_total{outcome="failed"}[30m])) >= 3
          and sum without (kind, outcome, reason) (increase(sideclaw_tasks_total{outcome="failed"}[30m]))
            > 0.25 * sum without (kind, outcome, reason) (increase(sideclaw_tasks_total[30m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than a quarter of the tasks on {{ $labels.instance }} fail"
