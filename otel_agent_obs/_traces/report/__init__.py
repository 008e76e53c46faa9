"""The report: traces as one HTML page that fetches nothing."""
