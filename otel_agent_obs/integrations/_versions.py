"""The oldest version of each framework that its integration works with. CI tests exactly these."""

import contextlib
import importlib.metadata
import re
from collections.abc import Iterator

OLDEST = {
    "langchain": "1.2.16",
    "mcp": "2.4.0",
    "openai-agents": "0.19.0",
    "pydantic-ai-slim": "2.28.0",
}


@contextlib.contextmanager
def needs(package: str) -> Iterator[None]:
    """Around a framework's imports: says what to install if it is missing or too old."""
    oldest = OLDEST[package]
    need = f"This integration needs {package} {oldest} or later"
    fix = f'pip install "{package}>={oldest}"'
    # A frozen application may have a package without its metadata.
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if _release(installed := importlib.metadata.version(package)) < _release(oldest):
            raise ImportError(f"{need}, and {installed} is installed: {fix}")
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{need}: {fix}", name=error.name) from error


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
