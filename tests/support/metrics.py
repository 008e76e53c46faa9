"""OTLP metrics, as a loopback receiver got them."""

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from tests.support.receivers import HttpReceiver, attributes


class MetricsReceiver(HttpReceiver):
    """Takes metrics, and answers 404 to spans. `resources` has one entry for each export."""

    def __init__(self, path="/v1/metrics"):
        super().__init__(path=path)
        self.latest = {}  # by process

    def keep(self, body, headers):
        self.requests.append(body)
        self.headers.append({key.lower(): value for key, value in headers})
        for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            resource = attributes(group.resource)
            self.resources.append(resource)
            metrics = [metric for scope in group.scope_metrics for metric in scope.metrics]
            self.latest[resource["service.instance.id"]] = metrics

    def points(self, name):
        """Each process's latest values of a counter or a gauge, less our prefix on the labels."""
        return [
            (
                {key.removeprefix("agent_obs."): value for key, value in attributes(point).items()},
                point.as_int or point.as_double,
            )
            for metrics in self.latest.values()
            for metric in metrics
            if metric.name == name
            for point in getattr(metric, metric.WhichOneof("data")).data_points
        ]
