"""A real terminal for tests: bash in a private tmux server.

with Terminal(user) as terminal:
    terminal.run("warden -- npm install")
    terminal.wait_for("npm wants to read")
    terminal.answer("n")  # Or y, r, a, never.
    assert terminal.exit_code() == 1
"""

import re
import shutil
import tempfile
import time

PATIENCE = 60
PROMPT = re.compile(r"\[exit (\d+)\]\$\Z")


def until(condition, describe=lambda: "", timeout=None):
    """The first true value of `condition`."""
    deadline = time.monotonic() + (timeout or PATIENCE)
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        time.sleep(0.05)
    return value


class Terminal:
    def __init__(self, user, env=None, columns=160, rows=50):
        self.user = user
        self._folder = tempfile.mkdtemp()  # Short, as a socket's path must be.
        self._commands = 0
        shell = ["env", "PS1=[exit $?]$ ", "HISTFILE=", "bash", "--norc", "--noprofile"]
        size = ["-x", str(columns), "-y", str(rows)]
        self.tmux("new-session", "-d", *size, "-c", str(user.project), *shell, env=env)
        self.exit_code()

    def tmux(self, *arguments, env=None):
        server = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder}/tmux"]
        result = self.user.run(*server, *arguments, env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def screen(self, history=False):
        """The visible text, with wrapped lines joined."""
        lines = self.tmux("capture-pane", "-p", "-J", *(["-S", "-"] if history else [])).splitlines()
        return "\n".join(line.rstrip() for line in lines).rstrip()

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def press(self, *keys):
        """Keys by tmux's names: Enter, C-c, C-z, Down."""
        self.tmux("send-keys", *keys)

    def answer(self, text):
        self.type(text)
        self.press("Enter")

    def submit(self, text, outcome):
        """Type at an agent's prompt until `outcome` shows. One that is still starting drops the Enter."""
        self.type(text)
        self.wait_for(text)
        pattern = re.compile(outcome)

        def is_taken():
            self.press("Enter")
            time.sleep(0.5)
            return pattern.search(self.screen())

        until(is_taken, self.screen)

    def run(self, command):
        """Type a command at the shell, on a cleared screen. Its own text will not be on the screen."""
        self._commands += 1
        title = f"command {self._commands}"
        self.answer(f"printf '\\033[H\\033[2J\\033[3J'; printf '\\033]7;{title}\\007'; {command}")
        until(lambda: self.tmux("display", "-p", "#{pane_path}").strip() == title, self.screen)

    def wait_for(self, text, timeout=None):
        """The screen, once it holds `text`, which may be a compiled pattern."""
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        return until(lambda: pattern.search(screen := self.screen()) and screen, self.screen, timeout)

    def exit_code(self, timeout=None):
        """The last command's, once the shell's prompt is back."""
        return int(PROMPT.search(self.wait_for(PROMPT, timeout))[1])

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", str(columns), "-y", str(rows))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
        shutil.rmtree(self._folder)
