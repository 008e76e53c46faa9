"""Says what to install when a framework is missing."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f"This integration needs a current {package}: pip install --upgrade {package}"
        raise ImportError(message, name=error.name) from error
