"""What can go wrong. Each message says what to do about it."""


class DejaError(Exception):
    """The base of every error that deja reports."""


class Unavailable(DejaError):
    """deja could not be started or reached, or stayed overloaded. A write may have been stored all the same."""


class Denied(DejaError):
    """The token is missing or unknown, or lacks a right."""


class NotFound(DejaError):
    """There is no such memory, tenant or route."""


class Refused(DejaError, ValueError):
    """The request is wrong or past a limit."""


class NoRoom(Refused):
    """What must never be forgotten does not fit in the budget."""


def error_for(status: int, detail: str) -> DejaError:
    """The error that a problem document stands for."""
    if status == 401:
        return Denied(f"{detail}; pass token=, or set DEJA_TOKEN")
    if status == 403:
        return Denied(detail)
    if status == 404:
        return NotFound(detail)
    return Refused(detail) if 400 <= status < 500 and status != 429 else Unavailable(detail)
