# Keeps every trace that has trouble in it, and a share of the rest.
#
# The sampler decides once, SAMPLING_WAIT after a trace's first span, and an agent can go wrong
# later than that. So troubled spans also take a pipeline of their own, which drops none of them.
# A later verdict counts as trouble even if it is a ✓: without it, the first would stand for ever.
processors:
  tail_sampling:
    decision_wait: ${env:SAMPLING_WAIT}
    num_traces: 50_000
    decision_cache:
      sampled_cache_size: 500_000
      non_sampled_cache_size: 500_000
    policies:
      - name: trouble
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          # An error, a bad verdict or a span above one, or a later verdict.
          span: &trouble
            - >-
              status.code == STATUS_CODE_ERROR
              or (attributes["agent_obs.verdict"] != nil and attributes["agent_obs.verdict"] != "observed")
              or attributes["agent_obs.final"] != nil
              or attributes["agent_obs.verdicts.needs_evidence"] > 0
              or attributes["agent_obs.verdicts.not_observed"] > 0
              or attributes["agent_obs.verdicts.blocked"] > 0
      - name: share
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:SAMPLING_PERCENT}

  # A filter drops what it matches. These two are exact opposites, so no span is sent twice.
  filter/drop_trouble:
    error_mode: ignore
    traces:
      span: *trouble
  filter/keep_trouble:
    error_mode: ignore
    traces:
      span:
        - >-
          not (
          status.code == STATUS_CODE_ERROR
          or (attributes["agent_obs.verdict"] != nil and attributes["agent_obs.verdict"] != "observed")
          or attributes["agent_obs.final"] != nil
          or attributes["agent_obs.verdicts.needs_evidence"] > 0
          or attributes["agent_obs.verdicts.not_observed"] > 0
          or attributes["agent_obs.verdicts.blocked"] > 0
          )

service:
  pipelines:
    traces/in:
      processors: [memory_limiter, tail_sampling, filter/drop_trouble]
    traces/trouble:
      receivers: [otlp]
      processors: [memory_limiter, filter/keep_trouble]
      exporters: [forward]
