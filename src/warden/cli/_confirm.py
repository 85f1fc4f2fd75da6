"""The question before something is destroyed."""

from warden.changes.screen import Screen


def agrees(screen: Screen, word: str = "") -> bool:
    """With a `word`, only that is a yes."""
    try:
        answer = screen.ask(f"Type `{word}` to go on: " if word else "Go on? [y/N] ")
    except EOFError:
        return False
    return answer == word if word else answer.lower() in ("y", "yes")
