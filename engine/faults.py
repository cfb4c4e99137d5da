"""Failures of one piece of work, as errors that a user can read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from models.errors import HunchError

# What one request's input can bring about. MLX raises the last three.
FAULTS = (HunchError, LookupError, ArithmeticError, MemoryError, RuntimeError, ValueError)


class UnexpectedError(HunchError):
    """A defect, and no mistake of the user's. Its cause is the original exception."""


def explain(error: Exception) -> HunchError:
    if isinstance(error, HunchError):
        return error
    if is_out_of_memory(error):
        explained = HunchError("Out of memory; shorten the chat or choose a smaller model.")
    else:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        explained = UnexpectedError(f"The engine met an unexpected error ({cause}); try again.")
    explained.__cause__ = error
    return explained


def is_out_of_memory(error: Exception) -> bool:
    said = any(word in str(error).lower() for word in ("memory", "malloc", "allocate"))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and said)


@contextmanager
def explaining_memory(free: Callable[[], object]) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        free()
        raise explain(error) from error
