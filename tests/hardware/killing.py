"""Making a client end itself, without warning, at a chosen step."""

import os
import pkgutil
import signal


def die_at(method, call, when, how="SIGKILL"):
    """Send this process a signal just "before" or "after" its `call`-th call of `method`."""
    place, _, name = method.rpartition(".")
    owner, calls = pkgutil.resolve_name(place), 0
    real = getattr(owner, name)

    def die(moment):
        if (calls, moment) == (call, when):
            os.kill(os.getpid(), getattr(signal, how))

    def fatal(*arguments, **options):
        nonlocal calls
        calls += 1
        die("before")
        result = real(*arguments, **options)
        die("after")
        return result

    setattr(owner, name, fatal)
