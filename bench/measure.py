"""Times jobs beside each other, interleaved, and prints medians, spread and ratios."""

import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

Job = Callable[[], float]  # Runs once, checks its own result, and returns the figure.


def timed(command: Sequence[str], expect: str | None = None, **options: object) -> float:
    """Milliseconds from start to exit. The command must succeed, and print `expect` if that is given."""
    start = time.perf_counter()
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=600, **options)
    elapsed = (time.perf_counter() - start) * 1000
    if result.returncode or (expect is not None and expect not in result.stdout):
        raise SystemExit(
            f"{command} gave {result.returncode}:\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
        )
    return elapsed


def interleave(jobs: Mapping[str, Job], rounds: int, warm_up: int = 1) -> dict[str, list[float]]:
    """Each job once a round, so that a change in the machine's load falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for number in range(-warm_up, rounds):
        for name, job in jobs.items():
            figure = job()
            if number >= 0:
                samples[name].append(figure)
    return samples


def report(
    title: str, samples: Mapping[str, Sequence[float]], unit: str = "ms", ours: str = "warden"
) -> None:
    """One line a contender: median, range, and its figure as a multiple of ours."""
    print(f"\n{title}", flush=True)
    base = statistics.median(samples[ours])
    for name, figures in samples.items():
        median = statistics.median(figures)
        ratio = f"{median / base:6.2f} x {ours}" if name != ours and base else ""
        spread = f"({min(figures):,.2f} to {max(figures):,.2f})"
        print(f"  {name:<22}{median:>12,.2f} {unit:<6}{spread:<28}{ratio}", flush=True)


def compare(title: str, jobs: Mapping[str, Job], rounds: int = 5, unit: str = "ms") -> None:
    report(title, interleave(jobs, rounds), unit)
