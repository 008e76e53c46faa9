"""Plumbing that every package shares: sync and async steps, threads, forks, logging, signatures."""
