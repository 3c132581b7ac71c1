"""Errors that were raised in another process."""

from collections.abc import Iterator
from contextlib import contextmanager

from ray.exceptions import RayActorError, RayTaskError

from rayrag.errors import RayragError, StageError, first_line


@contextmanager
def own_errors() -> Iterator[None]:
    """Take rayrag's errors out of the wrappers that Ray puts around them."""
    try:
        yield
    except (RayTaskError, RayActorError) as error:
        cause: BaseException = error
        while isinstance(cause, RayTaskError):
            cause = cause.cause
        if isinstance(cause, RayragError | OSError):
            raise cause from None
        if isinstance(cause, RayActorError):
            raise StageError(f"an actor died for good: {first_line(cause)} {str(cause).splitlines()[-1]}") from None
        raise
