"""Timing, and the rows of the tables."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent


class Row(NamedTuple):
    job: str
    ours: str
    peer: str
    result: str
    target: str = ""
    met: bool | None = None


class Timed(NamedTuple):
    seconds: float
    result: Any


def race(
    calls: dict[str, Callable[[], Any]], rounds: int = 5, budget: float = 4, pause: float = 0.1
) -> dict[str, Timed]:
    """Each call's best time, taking turns. A call is not repeated once it has used the budget."""
    best: dict[str, Timed] = {}
    spent = dict.fromkeys(calls, 0.0)
    for _ in range(rounds):
        for name, call in calls.items():
            if spent[name] < budget:
                time.sleep(pause)  # OpenMP threads spin for a while after a peer's call
                timed = once(call)
                spent[name] += timed.seconds
                best[name] = min(best.get(name, timed), timed, key=lambda each: each.seconds)
    return best


def once(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    result = call()
    return Timed(time.perf_counter() - start, result)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def speedup(times: dict[str, Timed]) -> float:
    """The fastest peer's time over ours."""
    return (
        min(timed.seconds for name, timed in times.items() if name != "ours")
        / times["ours"].seconds
    )


def versus(
    job: str, times: dict[str, Timed], target: float | None, note: str = "", sound: bool = True
) -> Row:
    """Us against the fastest peer. A target is met only if the result is `sound` as well."""
    seconds, peer = min((timed.seconds, name) for name, timed in times.items() if name != "ours")
    return Row(
        job,
        duration(times["ours"].seconds),
        f"{duration(seconds)} ({peer})",
        f"{speedup(times):.{1 if speedup(times) > 2 else 2}f}×" + f"; {note}" * bool(note),
        f"{target:g}×" if target else "",
        speedup(times) >= target and sound if target else None,
    )


def agree(holds: bool, job: str) -> None:
    """A time means nothing if the answers differ."""
    if not holds:
        raise SystemExit(f"The results disagree on: {job}")


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a benchmark function in a fresh interpreter. Arguments and result travel as JSON."""
    code = (
        f"import json; from {function.__module__} import {function.__name__} as call; "
        f"print(json.dumps(call(*json.loads({json.dumps(arguments)!r}))))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def memory(field: str) -> int:
    """Bytes from Linux's account of this process, such as `VmRSS` or its peak, `VmHWM`."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def extra_memory(call: Callable[[], Any]) -> int:
    """How far a call raises the resident memory at its peak."""
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    call()
    return memory("VmHWM") - before


def size(n_rows: int, width: int) -> str:
    for unit, suffix in ((10**6, "M"), (10**3, "k")):
        if n_rows % unit == 0:
            return f"{n_rows // unit}{suffix}×{width}"
    return f"{n_rows:,}×{width}"
