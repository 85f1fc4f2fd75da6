"""Programs by what they do, where their name is enough to tell."""

# ruff: noqa: SIM905
import re

from warden.policy.shell.effects import DELETES
from warden.policy.shell.words import Word

# Their arguments are text, never the name of a file to open.
PRINTERS = frozenset(
    """: arch basename dirname echo exit expr false free groups id locale nproc printf pwd return seq sleep tr
    true tty type uname uptime wait whereis which whoami yes break continue shift cal""".split()
)
# They show a file's name, size or kind, but nothing that it holds.
LOOKERS = frozenset("df du ls readlink realpath stat test [ eza".split())
# With the options whose value is text.
READERS = {
    **dict.fromkeys(
        """b2sum base32 base64 cat cksum cmp comm expand fmt fold hexdump md5sum more nm od readelf rev
        sha1sum sha256sum sha512sum shasum size strings tac unexpand wc zcat bzcat xzcat tokei
        objdump""".split(),
        "",
    ),
    "column": "-s -o -c",
    "cut": "-d -f -c -b --delimiter --output-delimiter",
    "diff": "-I -x -U --exclude --label",
    "head": "-n -c",
    "join": "-t -o -e",
    "nl": "-s -b -w",
    "paste": "-d",
    "tail": "-n -c",
}
WRITERS = frozenset(
    "bunzip2 bzip2 gunzip gzip mkdir mktemp mv split tee touch unxz xz zip zstd dos2unix".split()
)
# Compilers, test runners, linters and the like: they run the project's code and write in it.
TOOLS = frozenset(
    """alembic ant ar astro autoflake autopep8 ava babel bandit bazel behave biome black c++ c8 cabal cc clang
    clang++ clang-format clang-tidy cmake coverage cppcheck ctest cypress dart django-admin elixir esbuild
    eslint flake8 flask g++ gcc ghc gofmt gofumpt goimports golangci-lint gradle gradlew gunicorn hugo isort
    java javac jekyll jest just kotlinc ktlint ld luacheck make markdownlint meson mkdocs mocha mvn mvnw mypy
    ng next ninja nox nuxt nx nyc oxlint pandoc patch pdflatex phpstan phpunit playwright pre-commit prettier
    protoc py.test pylint pyright pytest rails rake rollup rspec rubocop ruff rustc rustfmt sass sbt scalac
    shellcheck shfmt sphinx-build staticcheck stylelint swiftc swiftlint task tox tsc turbo ty uvicorn
    virtualenv vite vitest vue-tsc webpack xcodebuild xmllint yamllint yapf zig iconv""".split()
)
_SENSITIVE = {
    DELETES: "rm rmdir unlink shred truncate trash trash-put rimraf wipe",
    "runs as another user": "sudo sudoedit doas su pkexec runuser chroot nsenter",
    "installs from the network": """apk apt apt-get aptitude brew bunx choco conda corepack cpan cpanm dnf
        dpkg easy_install flatpak mamba micromamba nix nix-env nix-shell npx nvm pacman pipx pnpx port rpm
        rustup snap uvx winget yum zypper ensurepip""",
    "uses the network": """aria2c curl dig ftp host http https nc ncat netcat nmap nslookup ping rclone rsync
        scp sftp socat ssh telnet twine wget""",
    "acts on a service with the user's credentials": """ansible ansible-playbook aws az docker docker-compose
        doctl firebase flyctl gcloud gh glab gsutil helm heroku kubectl mongosh mysql netlify podman psql
        pulumi redis-cli terraform tofu vercel wrangler""",
    "handles credentials": "gpg keyring op openssl pass secret-tool security ssh-add ssh-keygen vault",
    "prints variables, which may hold secrets": "printenv",
    "changes the system": """at chgrp chown crontab dd kill killall launchctl mkfs mount passwd pkill reboot
        service shutdown systemctl systemd-run umount useradd""",
}
SENSITIVE = {name: reason for reason, names in _SENSITIVE.items() for name in names.split()}

# Package managers and build tools: the subcommands that only read, and those that are everyday work.
_JS = "run run-script test t start build lint format typecheck check dev pack init version"
MANAGERS = {
    "bun": ("", _JS),
    "bundle": ("list show info check", ""),
    "cargo": (
        "",
        "b bench build c check clippy doc expand fix fmt init metadata new nextest r run t test tree",
    ),
    "composer": ("show validate", "run run-script test dump-autoload"),
    "deno": ("", "bench check compile doc fmt lint run task test"),
    "dotnet": ("", "build format new run test watch"),
    "flutter": ("", "analyze build run test"),
    "gem": ("list", "build"),
    "go": ("doc list version", "build fmt generate run test tool vet"),
    "hatch": ("", "build fmt test"),
    "mix": ("", "compile credo dialyzer format run test"),
    "npm": ("explain list ls prefix root why", _JS),
    "pdm": ("list", "build"),
    "pip": ("check freeze list show", ""),
    "pipenv": ("graph", ""),
    "pnpm": ("list ls root why", f"{_JS} tsc eslint prettier vitest jest"),
    "poetry": ("check show", "build"),
    "swift": ("", "build format run test"),
    "uv": ("", "build format init tree venv version"),
    "yarn": ("list why", f"{_JS} tsc eslint prettier vitest jest"),
}

_NAME_SOURCES = r"""(?x)
    (?:ls|find|fd|pwd|nproc|date|git\ (?:ls-files|rev-parse|merge-base|describe|branch\ --show-current))
    (?:\ .*)?
  | (?:rg|grep|git\ grep)(?:\ .*)?\ (?:-[a-zA-Z]*l[a-zA-Z]*|--files[a-z-]*)(?:\ .*)?
  | git\ diff(?:\ .*)?\ --name-only(?:\ .*)?
"""
_NAME_FILTERS = r"(?:sort|uniq|head|tail)(?: -[a-z]| -?\d+)*|grep(?: -[viEFz]+)* [^-\s]\S*"
_NOT_JUST_NAMES = r"printf|-exec|-ok|--format|--sq|\+\S*[/~.]|\.env|\.pem|\.key|id_| [/~]|\.\./"


def lists_names(pipeline: list[list[Word]]) -> bool:
    """Whether it prints only names from inside the project, which are safe to hand on as arguments."""
    lines = [" ".join(word.text for word in command) for command in pipeline]
    if not lines or re.search(_NOT_JUST_NAMES, lines[0]) or any(w.dynamic for c in pipeline for w in c):
        return False
    return bool(re.fullmatch(_NAME_SOURCES, lines[0])) and all(
        re.fullmatch(_NAME_FILTERS, x) for x in lines[1:]
    )
