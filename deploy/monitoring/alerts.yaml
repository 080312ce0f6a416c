# Prometheus's alerting rules for one radixq fleet. See docs/how-to/monitor-a-fleet.md.
# Every gateway reports the whole fleet's gauges, so those are combined with max.
groups:
  - name: radixq
    rules:
      - alert: RadixqNoGateway
        expr: absent(radixq_database_up)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No radixq gateway answers Prometheus.
          description: Start a gateway, or check the scrape's address and key.

      - alert: RadixqNoTasks
        expr: max(radixq_processes{role="tasks"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: radixq tasks is not running.
          description: Batches, webhooks and retention wait until it is started.

      - alert: RadixqDatabaseDown
        expr: radixq_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The gateway {{ $labels.instance }} cannot read the database.
          description: It refuses requests with 503. Accepted jobs go on once the database is back.

      - alert: RadixqBrokerDown
        expr: radixq_broker_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: RabbitMQ takes no jobs from the gateway {{ $labels.instance }}.
          description: It is down, out of reach, or has a memory or disk alarm.

      # A model that has scaled to zero, and that nobody waits for, is healthy. One that has never had
      # a worker may have no radixq_slots, and while the database is down no model has.
      - alert: RadixqNoWorker
        expr: >
          (max by (model) (radixq_wanted_workers) > 0 or max by (model) (radixq_queue_depth) > 0)
            and on () max(radixq_database_up) == 1
            unless max by (model) (radixq_slots) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} needs a worker and has none."
          description: Check its autoscaler, and the log of its last worker.

      - alert: RadixqTooFewWorkers
        expr: >
          max by (model) (radixq_wanted_workers)
            > (max by (model) (radixq_workers{state="ready"}) > 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has fewer workers than it wants."
          description: Add workers, or check its autoscaler's limit and the supply of GPUs.

      - alert: RadixqLongQueue
        expr: >
          max by (model) (radixq_queue_oldest_age_seconds{lane="interactive"}) > 30
            and max by (model) (radixq_slots) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests for {{ $labels.model }} wait over 30 s for its workers.
          description: Add workers, or limit the team that fills the queue.

      - alert: RadixqSlowFirstToken
        expr: >
          histogram_quantile(0.95, sum by (model, le)
            (rate(radixq_time_to_first_token_seconds_bucket{lane="interactive"}[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests for {{ $labels.model }} wait over 5 s for a token.
          description: Compare the queue's time with the first token's, to find where they wait.

      - alert: RadixqServerErrors
        expr: >
          sum(rate(radixq_http_requests_total{route!~"/ready|/health|/.*z|/metrics|/wanted-workers.*", status=~"5.."}[5m]))
            > 0.01 * sum(rate(radixq_http_requests_total{route!~"/ready|/health|/.*z|/metrics|/wanted-workers.*"}[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests get a server error.
          description: radixq_http_errors_total has their codes.

      - alert: RadixqEngineRestarts
        expr: increase(radixq_engine_restarts_total[15m]) > 1.5
        labels: {severity: warning}
        annotations:
          summary: The engine of {{ $labels.instance }} keeps crashing or hanging.
          description: Its worker's log has the cause.

      # A series begins at a team's first refusal, which `increase` alone would miss.
      - alert: RadixqBudgetSpent
        expr: >
          sum by (team) (
            increase(radixq_refusals_total{code="insufficient_quota"}[15m]) > 0
            or (radixq_refusals_total{code="insufficient_quota"}
              unless radixq_refusals_total offset 15m)
          )
        labels: {severity: info}
        annotations:
          summary: The team {{ $labels.team }} has spent its monthly budget.
          description: Its requests are refused until the month ends or the budget is raised.
