"""From a projected span to its destination: the queue, OTLP encoding, HTTP, gRPC and files."""
