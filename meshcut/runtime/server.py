"""The program that a `Child` runs. A caller waits for it to start, so it imports little."""

import ctypes
import os
import pickle
import signal
import sys
from importlib import import_module
from itertools import repeat

READY = b"meshcut is ready\n"
_SET_PARENT_DEATH_SIGNAL = 1


def serve() -> None:
    """Answer calls from standard input, each with its result, until one fails with an exception."""
    if sys.platform == "linux":
        # PyMaxflow holds the interpreter's lock, so no thread could watch the parent.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
    import_module("numpy")  # every call needs it, and the caller may still be preparing the first
    with os.fdopen(os.dup(1), "wb") as replies, open(os.devnull, "wb") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
        replies.write(b"\n" + READY)
        try:
            replies.flush()
            for function in (messages := map(pickle.load, repeat(sys.stdin.buffer))):
                replies.write(pickle.dumps(function(messages)))
                replies.flush()
        except Exception as error:
            pickle.dump(error, replies)
