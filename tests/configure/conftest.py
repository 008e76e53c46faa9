from tests.delivery.conftest import collector  # noqa: F401
