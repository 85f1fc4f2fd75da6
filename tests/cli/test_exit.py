import signal
import sys

# `abort` stands for OpenSSL's clean-up, which crashes only now and then.
START = """
import ctypes, threading, time
from warden.cli import main
libc = ctypes.CDLL(None)
libc["__cxa_atexit"](libc.abort, None, None)
threading.Thread(target=time.sleep, args=(90,), daemon=True).start()
{end}
"""


def test_no_library_cleans_up_under_a_thread_that_still_runs(user):
    warden, plain = (
        user.run(sys.executable, "-c", START.format(end=end), "--version") for end in ("main()", "")
    )
    assert (warden.returncode, plain.returncode) == (0, -signal.SIGABRT)
    assert warden.stdout.startswith("warden ")
