# promtool test rules tests/collector/rules_test.yaml
rule_files: [../../collector/prometheus/rules.yaml]
evaluation_interval: 1m

tests:
  - name: a first count fires, so does a second, and each alert ends
    interval: 1m
    input_series:
      - series: &lost_write agent_obs_verdicts_total{job="shop", instance="a", agent_obs_check="order", agent_obs_verdict="needs_evidence", agent_obs_reason="snapshot_not_advanced", agent_obs_outcome="ok"}
        values: _x5 1x30 2x30
    alert_rule_test:
      - { eval_time: 4m, alertname: FalseSuccess }
      - eval_time: 5m
        alertname: FalseSuccess
        exp_alerts: &false_success
          - exp_labels: { severity: critical, job: shop, agent_obs_check: order, agent_obs_reason: snapshot_not_advanced }
            exp_annotations:
              summary: shop reported a success that order did not bear out.
              tags: agent_obs.check="order" agent_obs.reason=snapshot_not_advanced
      - { eval_time: 25m, alertname: FalseSuccess }
      - { eval_time: 36m, alertname: FalseSuccess, exp_alerts: *false_success }
      - { eval_time: 55m, alertname: FalseSuccess }
      - { eval_time: 5m, alertname: BlockedCall }

  - name: a process that reported once, and ended
    interval: 1m
    input_series:
      - { series: *lost_write, values: _x5 1 stale }
    alert_rule_test:
      - { eval_time: 15m, alertname: FalseSuccess, exp_alerts: *false_success }
      - { eval_time: 25m, alertname: FalseSuccess }

  - name: after an outage an old count is no news, and a higher one is
    interval: 1m
    input_series:
      - { series: *lost_write, values: 3x20 stale _x40 3x20 stale _x40 4x20 }
    alert_rule_test:
      - { eval_time: 65m, alertname: FalseSuccess }
      - { eval_time: 130m, alertname: FalseSuccess, exp_alerts: *false_success }

  - name: a counter that is reset and counts again
    interval: 1m
    input_series:
      - { series: *lost_write, values: 5x30 1x10 }
    alert_rule_test:
      - { eval_time: 33m, alertname: FalseSuccess, exp_alerts: *false_success }

  - name: honest failures, denials, failed reads and successes fire nothing
    interval: 1m
    input_series:
      - series: agent_obs_verdicts_total{agent_obs_verdict="needs_evidence", agent_obs_reason="snapshot_not_advanced", agent_obs_outcome="error"}
        values: 1+1x10
      - series: agent_obs_verdicts_total{agent_obs_verdict="not_observed", agent_obs_reason="expected_state_not_observed", agent_obs_outcome="error"}
        values: 1+1x10
      - series: agent_obs_verdicts_total{agent_obs_verdict="needs_evidence", agent_obs_reason="snapshot_not_advanced", agent_obs_outcome="ok", agent_obs_already_met="true"}
        values: 1+1x10
      - series: agent_obs_verdicts_total{agent_obs_verdict="needs_evidence", agent_obs_reason="snapshot_fields_missing", agent_obs_outcome="ok"}
        values: 1+1x10
      - series: agent_obs_verdicts_total{agent_obs_verdict="blocked", agent_obs_reason="effect_unknown_requires_stop_or_escalation", agent_obs_outcome="denied"}
        values: 1+1x10
      - series: agent_obs_verdicts_total{agent_obs_verdict="observed", agent_obs_reason="expected_state_observed", agent_obs_outcome="ok"}
        values: 1+1x10
      - series: agent_obs_gate_decisions_total{agent_obs_gate_decision="denied"}
        values: 1+1x10
    promql_expr_test:
      - { eval_time: 10m, expr: ALERTS }

  - name: a blocked call, and lost spans
    interval: 1m
    input_series:
      - series: agent_obs_verdicts_total{job="shop", agent_obs_check="order", agent_obs_verdict="blocked", agent_obs_reason="declined_but_changed", agent_obs_outcome="ok"}
        values: _x5 1x30
      - series: agent_obs_spans_dropped_total{job="shop", agent_obs_cause="queue_full"}
        values: _x5 40x30
    alert_rule_test:
      - eval_time: 5m
        alertname: BlockedCall
        exp_alerts:
          - exp_labels: { severity: critical, job: shop, agent_obs_check: order, agent_obs_reason: declined_but_changed }
            exp_annotations:
              summary: "shop made a call that order blocked: a person must look."
              tags: agent_obs.check="order" agent_obs.reason=declined_but_changed
      - eval_time: 5m
        alertname: SpansLost
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, agent_obs_cause: queue_full }
            exp_annotations: { summary: shop dropped spans (queue_full). Its log has the details. }
    promql_expr_test:
      - { eval_time: 25m, expr: ALERTS }

  - name: a backlog that is stuck fires, once for two processes, and a busy one does not
    interval: 1m
    input_series:
      - { series: 'agent_obs_unsettled_calls{agent_obs_store="stuck", instance="a"}', values: 1+1x70 }
      - { series: 'agent_obs_unsettled_calls{agent_obs_store="stuck", instance="b"}', values: 1+1x70 }
      - { series: 'agent_obs_unsettled_calls_age_seconds{agent_obs_store="stuck"}', values: 0+60x70 }
      - { series: 'agent_obs_awaited_verdicts{agent_obs_store="stuck"}', values: 2x70 }
      - { series: 'agent_obs_awaited_verdicts_age_seconds{agent_obs_store="stuck"}', values: 0+60x70 }
      - { series: 'agent_obs_awaited_verdicts{agent_obs_store="busy"}', values: 1+5x70 }
      - { series: 'agent_obs_awaited_verdicts_age_seconds{agent_obs_store="busy"}', values: 30x70 }
    alert_rule_test:
      - { eval_time: 60m, alertname: BacklogGrowing }
      - eval_time: 70m
        alertname: BacklogGrowing
        exp_alerts:
          - exp_labels: { severity: warning, agent_obs_store: stuck, kind: unsettled calls }
            exp_annotations: { summary: "stuck has 71 unsettled calls, and the oldest is not leaving." }
          - exp_labels: { severity: warning, agent_obs_store: stuck, kind: awaited verdicts }
            exp_annotations: { summary: "stuck has 2 awaited verdicts, and the oldest is not leaving." }

  - name: an outage of honest refusals fires while it lasts, and so does a release that checks nothing
    interval: 1m
    input_series:
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="refund", agent_obs_result="observed"}
        values: 0+2x60 120x89 122+2x40
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="refund", agent_obs_result="declined"}
        values: _x61 2+2x88 178x40
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="sql", agent_obs_result="observed"}
        values: 0+2x60 stale
      - series: agent_obs_writes_total{job="shop", instance="b", gen_ai_tool_name="sql", agent_obs_result="unchecked"}
        values: _x61 2+2x88 stale
    alert_rule_test:
      - { eval_time: 63m, alertname: ObservedShareCollapsed }
      - eval_time: 80m
        alertname: ObservedShareCollapsed
        exp_alerts: &collapsed
          - exp_labels: { severity: critical, job: shop, gen_ai_tool_name: refund }
            exp_annotations:
              summary: Only 0% of shop's calls to refund are observed, less than half its usual share.
              tags: gen_ai.tool.name="refund"
          - exp_labels: { severity: critical, job: shop, gen_ai_tool_name: sql }
            exp_annotations:
              summary: Only 0% of shop's calls to sql are observed, less than half its usual share.
              tags: gen_ai.tool.name="sql"
      - { eval_time: 145m, alertname: ObservedShareCollapsed, exp_alerts: *collapsed }
      - { eval_time: 170m, alertname: ObservedShareCollapsed }

  - name: a steady share of refusals fires nothing, nor does a tool that is quiet, awaited or never checked
    interval: 1m
    input_series:
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="steady", agent_obs_result="observed"}
        values: 0+1x90
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="steady", agent_obs_result="declined"}
        values: 0+9x90
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="quiet", agent_obs_result="observed"}
        values: 0+1x60 60x30
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="quiet", agent_obs_result="declined"}
        values: _x70 3x20
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="later", agent_obs_result="observed"}
        values: 0+2x60 120x30
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="later", agent_obs_result="awaited"}
        values: _x60 0+2x30
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="never", agent_obs_result="unchecked"}
        values: 0+5x90
      # One write in five is observed, and then by chance none of 15.
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="unlucky", agent_obs_result="observed"}
        values: 0+0.2x60 12x30
      - series: agent_obs_writes_total{job="shop", instance="a", gen_ai_tool_name="unlucky", agent_obs_result="declined"}
        values: 0+0.8x60 49+1x29
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS }
      - { eval_time: 80m, expr: ALERTS }
