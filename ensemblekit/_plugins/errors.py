"""The error that names a plugin."""


class PluginError(ValueError):
    """A plugin failed, or gave back something that it must not. `fault` names the check that this fails."""

    def __init__(self, message: str, fault: str | None = None) -> None:
        super().__init__(message)
        self.fault = fault
