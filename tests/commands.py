"""Calling the command line from tests, in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from photonqrc.cli.app import main


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str


def invoke(*arguments):
    """Run `photonqrc` with no terminal. An exception that it lets through fails the test."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    argv = ["photonqrc", *map(str, arguments)]
    with (
        mock.patch("sys.argv", argv),
        mock.patch("sys.stdin", io.StringIO()),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, out.getvalue(), err.getvalue())


def as_json(*arguments):
    result = invoke(*arguments, "--json")
    assert result.code == 0, result.stderr
    return json.loads(result.stdout)
