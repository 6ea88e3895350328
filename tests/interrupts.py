"""Ctrl-C at each point of a call in turn."""

import sys


def is_interrupted(work, calls):
    """Do the work with a KeyboardInterrupt after so many calls of nearkin's own functions."""

    def count(frame, event, _):
        nonlocal calls
        is_own = frame.f_globals.get("__name__", "").startswith("nearkin.")
        if event == "call" and is_own and (calls := calls - 1) == -1:
            raise KeyboardInterrupt

    sys.setprofile(count)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
