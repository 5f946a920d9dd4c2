# promtool's test of deploy/alerts.yaml: every alert fires for "ill", and none for "well".
rule_files: [../../../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sideclaw_link_up{instance="ill",link="hub"}', values: 0+0x40}
      - {series: 'sideclaw_link_up{instance="well",link="hub"}', values: 1+0x37 0 0 0}
      - {series: 'sideclaw_problems{instance="ill",code="guest_unsafe"}', values: 1+0x40}
      - {series: 'sideclaw_problems{instance="ill",code="hub_unreachable"}', values: 1+0x40}
      - {series: 'sideclaw_tasks_queued{instance="ill"}', values: 500+0x40}
      - {series: 'sideclaw_tasks_queued{instance="well"}', values: 0+0x35 500+0x4}
      - {series: 'sideclaw_answers_undelivered{instance="ill"}', values: 2+0x40}
      - {series: 'sideclaw_answers_undelivered{instance="well"}', values: 0+0x39 1}
      # The first drop ever, a later one, and one long past.
      - {series: 'sideclaw_deliveries_total{instance="ill",kind="hub_task",delivery="dropped"}', values: _x35 1+0x5}
      - {series: 'sideclaw_deliveries_total{instance="ill",kind="mention",delivery="dropped"}', values: 1+0x35 2+0x4}
      - {series: 'sideclaw_deliveries_total{instance="well",kind="mention",delivery="dropped"}', values: 1+0x40}
      - {series: 'sideclaw_tasks_total{instance="ill",kind="mention",outcome="failed",reason="TIMEOUT"}', values: 0+1x40}
      - {series: 'sideclaw_tasks_total{instance="ill",kind="mention",outcome="completed"}', values: 0+1x40}
      - {series: 'sideclaw_tasks_total{instance="well",kind="mention",outcome="failed",reason="TIMEOUT"}', values: 0+1x40}
      - {series: 'sideclaw_tasks_total{instance="well",kind="mention",outcome="completed"}', values: 0+9x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="SideclawLinkDown",instance="ill"}', value: 1}
          - {labels: '{alertname="SideclawProblem",instance="ill"}', value: 1}
          - {labels: '{alertname="SideclawBacklog",instance="ill"}', value: 1}
          - {labels: '{alertname="SideclawAnswersWaiting",instance="ill"}', value: 1}
          - {labels: '{alertname="SideclawAnswerDropped",instance="ill"}', value: 2}
          - {labels: '{alertname="SideclawTasksFailing",instance="ill"}', value: 1}
