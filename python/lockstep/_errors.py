"""What the package raises."""


class Error(RuntimeError):
    """Something went wrong while running."""


class InputError(Error, ValueError):
    """Bad usage or input, found before any work."""
