from tests.support.pace import brisk  # noqa: F401
