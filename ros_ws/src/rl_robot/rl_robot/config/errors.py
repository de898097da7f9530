"""The failures that the command line shows without a traceback."""

from collections.abc import Iterable

USER_ERROR_STATUS = 2


class UserError(Exception):
    """A cause that the user can mend: a wrong setting, a bad file, a full disk."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among the choices."""
    return UserError(f"unknown {kind} '{name}'; choose from: {', '.join(sorted(choices))}")


class Reported(Exception):
    """A failure whose cause has been printed already."""

    def __init__(self, status: int) -> None:
        self.status = status
