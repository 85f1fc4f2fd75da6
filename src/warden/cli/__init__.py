"""The command line. Each public module here is the command of its name, and is imported only when run."""

import atexit
import gc
import os
import sys

from warden.base import loading
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.cli._commands import PORTABLE, command_names


def main() -> None:
    ending: list[int] = []
    atexit.register(_leave, ending)  # First, so that it runs last.
    try:
        _run()
    except SystemExit as end:
        ending += [end.code] if isinstance(end.code, int) else []
        raise


def _leave(ending: list[int]) -> None:
    """End the process without taking the interpreter apart.

    That takes milliseconds, and OpenSSL then frees its locks, which crashes a thread that is still in it.
    """
    if not ending:
        return
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except (OSError, ValueError):
            if len(sys._current_frames()) == 1:
                return  # The interpreter reports the output that was lost.
    os._exit(ending[0])


def _run() -> None:
    gc.set_threshold(50_000)  # Imports make no garbage, and searching them for it slows every start.
    loading.restrict_imports()
    from warden.base import module_finder

    module_finder.install()
    # With a standard stream closed, the next file that Warden opened would take its place.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except WardenError as error:
        say(error.message, error.hint)
        sys.exit(error.exit_code)
    except OSError as error:
        from warden.base.folders import advice

        say(f"{error.filename}: {error.strerror}" if error.filename else str(error), advice(error))
        sys.exit(WardenError.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        import traceback

        # The exception's own text could quote a secret.
        say(f"stopped by a bug in Warden: {type(error).__name__}", *traceback.format_tb(error.__traceback__))
        sys.exit(WardenError.exit_code)


def _dispatch(arguments: list[str]) -> int:
    if arguments == ["hook", "prompt"]:  # An agent waits for this at each prompt, so little is loaded.
        from warden.cli._prompt import note_prompt

        note_prompt()
        return 0
    from warden.cli import _guard

    given, command, explicit = _guard.parse(arguments)
    if "version" in given:
        from importlib.metadata import version

        print("warden", version("warden-guard"))
        return 0
    if command and "help" not in given and (explicit or command[0] not in command_names()):
        return _guard.guard(given, command, explicit)
    if given.keys() - {"help"}:
        hint = f"give a command's options after its name: warden {command[0]} --help" if command else ""
        raise WardenError("these options need a program to run", hint or "for example: warden --debug claude")
    from warden.base.programs import require_platform
    from warden.sandbox.description import is_inside

    if command and not given and command[0] not in PORTABLE:
        require_platform()
    inside = is_inside()
    if inside and command and not given:
        from warden.cli import _nested

        if _nested.is_staged_already(command):
            options, program, _ = _guard.parse(command[1:])
            if program:
                _nested.run(options, program)
        _nested.admit(command)
    if command[:1] == ["acp"] and not given:
        from warden.cli._acp import quickly

        if (code := quickly(command[1:])) is not None:
            return code
    from warden.cli._root import root

    # Recovery can need room, which `clean` is there to make.
    if command and command[0] != "clean" and not inside and os.name == "posix":
        from warden.changes.recovery import recover
        from warden.config.project import current_folder, find_project

        recover(find_project(current_folder()))
    return int(root(["--help"] if given else command, "warden"))
