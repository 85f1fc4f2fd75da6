"""`true`, from start to exit, under each guard."""

from functools import partial

from bench import measure, trees


def main() -> None:
    user = trees.user_with("django")
    commands = {
        "warden": [trees.WARDEN, "--", "true"],
        "srt": [*trees.srt(user), "true"],
        "codex sandbox": ["codex", "sandbox", "--", "true"],
    }
    run = partial(measure.timed, cwd=user.project, env=user.env, start_new_session=True)
    measure.compare("true, start to exit", {name: partial(run, each) for name, each in commands.items()}, 15)


if __name__ == "__main__":
    main()
