"""Keeps Warden from running a project's code, where PATH, PYTHONPATH or the loader's path lead there."""

import os
import sys

_LIBRARIES = (
    r"lib(?:bz2|c|crypto|dl|expat|ffi|gcc_s|lzma|m|nss_\w+|pthread|python3[\d.]*|rt|sqlite3|ssl|stdc\+\+"
    r"|util|uuid|z|zstd)\.so[\d.]*"
)
_VARIANTS = r"(?:aarch64|atomics|avx512_1|glibc-hwcaps|haswell|tls|x86[^/]*|xeon_phi)"  # The loader's own.
_TRIED = ("apport_python_hook", "msgspec", "sitecustomize", "usercustomize")

_foreign: list[str] = []  # Python's search path as it was given, less the installation's own folders.
_early: set[str] = set()  # Modules that Python looks for before Warden has a say.


def _is_installation(entry: str) -> bool:
    trees = [os.path.dirname(os.__file__), *([sys.prefix] if sys.prefix != sys.base_prefix else [])]
    if any(f"{entry}/".startswith(f"{tree}/") for tree in trees):
        return True
    is_archive = entry.endswith(".zip") and os.path.dirname(entry) == os.path.dirname(trees[0])
    return is_archive or os.path.isfile(f"{entry}/msgspec/__init__.py")


def _is_in_a_project(folder: str) -> bool:
    from warden.base.folders import guarded_around

    return not os.path.isabs(folder) or any(map(guarded_around, {folder, os.path.realpath(folder)}))


def restrict_imports() -> None:
    """Before any other import. Even a failed one, such as `subprocess` trying `msvcrt`, searches all."""
    _early.update(_TRIED, (name.partition(".")[0] for name in sys.modules))
    _early.difference_update(sys.builtin_module_names, ["__main__"])
    given = list(sys.path)
    _foreign[:] = [entry for entry in given if not _is_installation(entry)]
    sys.path[:] = [entry for entry in given if entry not in _foreign]
    sys.path[:] = [entry for entry in given if entry not in _foreign or not _is_in_a_project(entry)]


def forget_imports_from(trees: tuple[str, ...]) -> None:
    """These trees are about to be given to a program."""
    prefixes = tuple(f"{tree}/" for tree in trees)
    gone = [entry for entry in _foreign if f"{os.path.realpath(entry)}/".startswith(prefixes)]
    sys.path[:] = [entry for entry in sys.path if entry not in gone]


def loaded_at_start(project: str) -> str:
    """A pattern for the files that would run in the next Warden before it could refuse. Empty for none."""
    if not (_foreign or os.environ.get("PYTHONPATH") or os.environ.get("LD_LIBRARY_PATH")):
        return ""
    import re

    def places(entries: list[str]) -> set[str]:
        paths = (os.path.join(base, entry) for entry in entries for base in (os.getcwd(), project))
        return {form(path) for path in paths for form in (os.path.normpath, os.path.realpath)}

    def variable(name: str) -> list[str]:
        return os.environ[name].split(":") if os.environ.get(name) else []

    names = "|".join(sorted(map(re.escape, _early)))
    module = rf"(?:{names})(?:\.pyc?|(?:\.[^/]*)?\.so|/__init__\.[^/]*)?|__pycache__/(?:{names})\.[^/]*"
    searches = (
        (places([*_foreign, *variable("PYTHONPATH")]), rf"{module}|(?<=-packages/)[^/]*\.pth"),
        (places(variable("LD_LIBRARY_PATH")), rf"(?:{_VARIANTS}/)*(?:{_LIBRARIES}|{_VARIANTS})"),
    )
    choices = []
    for folders, files in searches:
        for folder in sorted(each for each in folders if f"{each}/".startswith(f"{project}/")):
            choices.append(f"{re.escape(folder)}/(?:{files})")
            while folder != project:  # A link or an archive could take the folder's place.
                choices.append(re.escape(folder))
                folder = os.path.dirname(folder)
    return "|".join(choices)


def tool_path() -> str:
    """PATH, for the user's own tools: a pager, npm, uv."""
    return os.pathsep.join(entry for entry in os.get_exec_path() if not _is_in_a_project(entry)) or os.defpath
