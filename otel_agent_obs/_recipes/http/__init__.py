"""`http_check`: what a request should have done, read back from the same API."""
