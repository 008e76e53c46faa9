"""The report: traces as one HTML page that fetches nothing.

Python decides what is said, as the records of `records.py`. The scripts in `assets/` only draw,
filter and navigate. The page for the person who waited is plain HTML, from `user_view.py`.
"""

from otel_agent_obs._traces.report.page import full_page, user_page

__all__ = ["full_page", "user_page"]
