from tests.files import files  # noqa: F401
