"""uWSGI loads the application, and then forks its workers without telling Python.

If another thread holds or awaits the GIL at that moment, the worker hangs for ever.
"""

import os
import select
import sys
import threading
import weakref


def is_loading() -> bool:
    """Whether this is the thread that uWSGI will fork from, so that we must start no other."""
    uwsgi = sys.modules.get("uwsgi")
    if uwsgi and hasattr(uwsgi, "worker_id"):
        # Mules and spoolers have no worker id either. Without a master, its process id is 0.
        forks = uwsgi.worker_id() == 0 and uwsgi.masterpid() in (0, os.getpid())
    else:  # `sitecustomize` runs before uWSGI has made its module. An embedded Python has no argv.
        forks = "UWSGI_RELOADS" in os.environ and not sys.orig_argv
    return forks and threading.current_thread() is threading.main_thread()


class Ticket:
    """One byte in a pipe. Of all the processes that inherit it, only one can take it."""

    def __init__(self) -> None:
        self._out, into = os.pipe()
        os.write(into, b"\0")
        os.close(into)
        weakref.finalize(self, os.close, self._out).atexit = False

    def is_free(self) -> bool:
        poll = select.poll()
        poll.register(self._out, select.POLLIN)
        return any(events & select.POLLIN for _, events in poll.poll(0))

    def take(self) -> bool:
        return bool(os.read(self._out, 1))
