"""Failures that are explained in a line or two, with no traceback."""


class RayragError(Exception):
    exit_status = 1


class UserError(RayragError):
    """A mistake in the command, the settings or the input."""

    exit_status = 2


class StageError(RayragError):
    """A stage cannot go on. Finished work is kept."""


class DamagedError(StageError):
    """A stored file does not parse."""


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
