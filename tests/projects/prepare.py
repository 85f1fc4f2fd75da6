"""Downloads and installs projects into .tools/projects, each as a git repository. Repeats no finished one.

python -m tests.projects.prepare [--quick | NAME...]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.projects.table import BY_NAME, FASTAPI, QUICK
from tests.user import SHARED, TOOLS

PREPARED = TOOLS.resolve() / "projects"
TEMPLATES = SHARED / "projects"
INSTALLED = (".venv", "node_modules", "target")
# Forced, since a release may hold files that its own .gitignore names.
COMMIT = f"""
export GIT_CONFIG_GLOBAL=/dev/null
git init -q -b main
git add -Af -- . {" ".join(f"':!{name}'" for name in INSTALLED)}
git -c user.name=Pat -c user.email=pat@example.com commit -qm 'Import the release'
printf '%s\\n' {" ".join(INSTALLED)} /.env /.env.local __pycache__ >>.git/info/exclude
"""


def is_available(project):
    return TEMPLATES.is_dir() or not project.is_template


def prepare(project):
    folder, stamp = PREPARED / project.name, PREPARED / f"{project.name}.recipe"
    recipes = Path(__file__).with_name("recipes.sh").read_text()
    script = "\n".join((recipes, project.fetch, COMMIT, project.install))
    if stamp.exists() and stamp.read_text() == script:
        return
    print(f"setting up {project.name}", file=sys.stderr)
    stamp.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        places = {"tools": PREPARED.parent, "templates": TEMPLATES, "scratch": scratch}
        env = os.environ | places | {"python": os.path.realpath(sys.executable)}
        if subprocess.run(["bash", "-euc", script], cwd=folder, env=env, umask=0o022).returncode:
            sys.exit(f"could not set up {project.name}")
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)  # The tests run as another user.
    stamp.write_text(script)


def chosen_projects():
    """The projects that the command line names, or all."""
    parser = argparse.ArgumentParser(prog="tests/projects/run")
    parser.add_argument("--quick", action="store_true", help="only those that the ordinary tests use")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BY_NAME))
    options = parser.parse_args()
    if unknown := set(options.names) - set(BY_NAME):
        parser.error(f"no project is called {min(unknown)}")
    names = (*QUICK, FASTAPI.name) if options.quick else options.names or BY_NAME
    return [BY_NAME[name] for name in names]


if __name__ == "__main__":
    for project in filter(is_available, chosen_projects()):
        prepare(project)
