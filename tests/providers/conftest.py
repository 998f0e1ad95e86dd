from tests.config.conftest import aws, load

__all__ = ["aws", "load"]
