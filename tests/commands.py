"""Runs the ``oarlock`` command in this process, which spares each test Paddle's import."""

import io
import logging
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

import oarlock
from oarlock import cli


class Result(NamedTuple):
    status: int
    out: str
    errors: str


def as_word(argument):
    return str(argument.path if isinstance(argument, oarlock.Run) else argument)


def command(*arguments):
    logger, out, errors = logging.getLogger("oarlock"), io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["oarlock", *map(as_word, arguments)]),
        mock.patch.multiple(logger, handlers=[], propagate=True),
        redirect_stdout(out),
        redirect_stderr(errors),
    ):
        try:
            cli.main()
        except SystemExit as end:
            return Result(end.code or 0, out.getvalue(), errors.getvalue())
    raise AssertionError("The command did not exit.")


def succeed(*arguments):
    result = command(*arguments)
    assert result.status == 0, result.errors
    return result.out


def refusal(*arguments):
    result = command(*arguments)
    assert result.status == 2, result
    return result.errors
