"""Failures that are the user's to fix. Commands show them as one line."""

from collections.abc import Collection


class StatregError(Exception):
    """A failure whose message is meant for the user."""


class InputError(StatregError, ValueError):
    """A file or an argument cannot be used."""


class AlignmentError(StatregError):
    """A registration ended in an alignment that cannot be trusted."""


def require_choice(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"unknown {what} {value!r}: choose from {', '.join(choices)}")
