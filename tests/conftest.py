from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.servers")
pytest_plugins = [
    f"tests.servers.{path.stem}" for path in sorted(Path(__file__).parent.glob("servers/[a-z]*.py"))
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """All workers must collect the same ids, and compressed bytes contain a timestamp."""
    return argname if isinstance(val, bytes) else None
