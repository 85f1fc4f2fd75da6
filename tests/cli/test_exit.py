import signal
import sys

# `abort` stands for OpenSSL's clean-up, which crashes only now and then.
START = """
import ctypes, threading, time
from warden.cli import main
libc = ctypes.CDLL(None)
libc["__cxa_atexit"](libc.abort, None, None)
if {busy}:
    threading.Thread(target=time.sleep, args=(90,), daemon=True).start()
main()
"""


def test_no_library_cleans_up_under_a_thread_that_still_runs(user):
    busy, idle = (
        user.run(sys.executable, "-c", START.format(busy=each), "--version") for each in (True, False)
    )
    assert (busy.returncode, idle.returncode) == (0, -signal.SIGABRT)
    assert busy.stdout.startswith("warden ")
