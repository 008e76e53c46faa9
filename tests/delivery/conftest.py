import pytest

from tests.support.receivers import GrpcReceiver, HttpReceiver


@pytest.fixture(params=[HttpReceiver, GrpcReceiver], ids=["http", "grpc"])
def collector(request, monkeypatch):
    """A receiver of each protocol, which this process's environment names."""
    with request.param() as receiver:
        for name, value in receiver.env.items():
            monkeypatch.setenv(name, value)
        yield receiver
