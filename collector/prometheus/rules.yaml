# Tested by tests/collector/rules_test.yaml.
groups:
  - name: otel-agent-obs
    rules:
      # What a counter gained in 15 minutes. A series begins at its first count, which increase()
      # misses, so subtract the value before, if there was one. increase() is for a counter that
      # was reset.
      - record: agent_obs:alarms:new15m
        expr: |
          (
            max_over_time(agent_obs_verdicts_total{agent_obs_verdict!="observed"}[15m])
              - last_over_time(agent_obs_verdicts_total{agent_obs_verdict!="observed"}[6h] offset 15m)
            or max_over_time(agent_obs_verdicts_total{agent_obs_verdict!="observed"}[15m])
          ) > 0
          or increase(agent_obs_verdicts_total{agent_obs_verdict!="observed"}[15m]) > 0
      - record: agent_obs:spans_dropped:new15m
        expr: |
          (
            max_over_time(agent_obs_spans_dropped_total[15m])
              - last_over_time(agent_obs_spans_dropped_total[6h] offset 15m)
            or max_over_time(agent_obs_spans_dropped_total[15m])
          ) > 0
          or increase(agent_obs_spans_dropped_total[15m]) > 0
      - record: agent_obs:writes_by_result:new15m
        expr: |
          sum by (job, gen_ai_tool_name, agent_obs_result) (
            (
              max_over_time(agent_obs_writes_total[15m])
                - last_over_time(agent_obs_writes_total[6h] offset 15m)
              or max_over_time(agent_obs_writes_total[15m])
            ) > 0
            or increase(agent_obs_writes_total[15m]) > 0
          )

      # Each tool's writes and its observed ones, in the last 15 minutes and in the day before.
      # An awaited write is taken for an observed one: if it fails later, FalseSuccess fires.
      - record: agent_obs:writes:new15m
        expr: sum by (job, gen_ai_tool_name) (agent_obs:writes_by_result:new15m)
      - record: agent_obs:observed_writes:new15m
        expr: |
          sum by (job, gen_ai_tool_name) (agent_obs:writes_by_result:new15m{agent_obs_result=~"observed|awaited"})
          or 0 * agent_obs:writes:new15m
      - record: agent_obs:writes:day_before
        expr: sum_over_time(agent_obs:writes:new15m[1d:15m] offset 15m)
      - record: agent_obs:observed_writes:day_before
        expr: sum_over_time(agent_obs:observed_writes:new15m[1d:15m] offset 15m)
      - record: agent_obs:observed_share:new15m
        expr: agent_obs:observed_writes:new15m / agent_obs:writes:new15m
      - record: agent_obs:observed_share:day_before
        expr: agent_obs:observed_writes:day_before / agent_obs:writes:day_before
      - record: agent_obs:observed_share:pooled
        expr: |
          (agent_obs:observed_writes:new15m + agent_obs:observed_writes:day_before)
            / (agent_obs:writes:new15m + agent_obs:writes:day_before)

      # Every process reports the whole of a store, so these take the largest and not the sum.
      - record: agent_obs:backlog:size
        labels: { kind: unsettled calls }
        expr: max by (agent_obs_store) (agent_obs_unsettled_calls)
      - record: agent_obs:backlog:size
        labels: { kind: awaited verdicts }
        expr: max by (agent_obs_store) (agent_obs_awaited_verdicts)
      - record: agent_obs:backlog:age_seconds
        labels: { kind: unsettled calls }
        expr: max by (agent_obs_store) (agent_obs_unsettled_calls_age_seconds)
      - record: agent_obs:backlog:age_seconds
        labels: { kind: awaited verdicts }
        expr: max by (agent_obs_store) (agent_obs_awaited_verdicts_age_seconds)

      # A call that failed has claimed nothing, and a state that was right already harms nobody.
      - alert: FalseSuccess
        expr: |
          sum by (job, agent_obs_check, agent_obs_reason) (
            agent_obs:alarms:new15m{agent_obs_outcome="ok", agent_obs_already_met!="true", agent_obs_verdict="not_observed"}
            or agent_obs:alarms:new15m{agent_obs_outcome="ok", agent_obs_already_met!="true", agent_obs_reason="snapshot_not_advanced"}
          )
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} reported a success that {{ $labels.agent_obs_check }} did not bear out."
          tags: 'agent_obs.check="{{ $labels.agent_obs_check }}" agent_obs.reason={{ $labels.agent_obs_reason }}'

      - alert: BlockedCall
        expr: |
          sum by (job, agent_obs_check, agent_obs_reason) (
            agent_obs:alarms:new15m{agent_obs_verdict="blocked", agent_obs_outcome!="denied"}
          )
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} made a call that {{ $labels.agent_obs_check }} blocked: a person must look."
          tags: 'agent_obs.check="{{ $labels.agent_obs_check }}" agent_obs.reason={{ $labels.agent_obs_reason }}'

      # The share has halved. The last condition asks for a fall of four standard errors, so that a
      # tool whose steady share is low does not fire by chance.
      - alert: ObservedShareCollapsed
        expr: |
          agent_obs:observed_share:new15m < agent_obs:observed_share:day_before / 2
          and agent_obs:writes:new15m >= 10
          and agent_obs:observed_share:day_before - agent_obs:observed_share:new15m > 4 * sqrt(
            agent_obs:observed_share:pooled * (1 - agent_obs:observed_share:pooled)
              * (1 / agent_obs:writes:new15m + 1 / agent_obs:writes:day_before)
          )
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of {{ $labels.job }}'s calls to {{ $labels.gen_ai_tool_name }} are observed, less than half its usual share."
          tags: 'gen_ai.tool.name="{{ $labels.gen_ai_tool_name }}"'

      # A busy store grows too, but its oldest entry keeps leaving. Raise the 3600 seconds above
      # your longest within=.
      - alert: BacklogGrowing
        expr: |
          agent_obs:backlog:size > (agent_obs:backlog:size offset 2h or 0 * agent_obs:backlog:size)
          and agent_obs:backlog:age_seconds > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent_obs_store }} has {{ $value }} {{ $labels.kind }}, and the oldest is not leaving."

      - alert: SpansLost
        expr: sum by (job, agent_obs_cause) (agent_obs:spans_dropped:new15m)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} dropped spans ({{ $labels.agent_obs_cause }}). Its log has the details."
