"""One experiment, one result, on any number of workers."""

from lockstep._errors import Error, InputError

__all__ = ["Error", "InputError"]
