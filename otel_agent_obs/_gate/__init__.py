"""The gate: hooks that decide whether a call may run, approvals, and safe retries."""
