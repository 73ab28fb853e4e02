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
    peer: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None


class Timed(NamedTuple):
    seconds: float
    result: Any


class Peer(NamedTuple):
    call: Callable[[], Any]
    target: float = 2  # its time over ours
    share: float = 1  # of the job that the call does; its time is scaled up to the whole


class Contest(NamedTuple):
    """One job, done by us and by its peers. A time counts only if the answer is as good."""

    job: str
    ours: Callable[[], Any]
    peers: dict[str, Peer]
    wcss: Callable[[Any], float] | None = None  # of any contender's result
    allowed_excess: float = 1e-9  # of our WCSS over a peer's
    same: Callable[[Any, Any], bool] | None = None  # whether our result is a peer's

    def row(self, has_target: bool = True) -> Row:
        """Run the contest."""
        self.ours()  # which may compile
        calls = {name: peer.call for name, peer in self.peers.items()}
        times = race({"ours": self.ours, **calls}, budget=1)
        ours = times.pop("ours")
        if self.same:
            agree(all(self.same(ours.result, timed.result) for timed in times.values()), self.job)

        seconds = {name: timed.seconds / self.peers[name].share for name, timed in times.items()}
        leads = {name: theirs / ours.seconds for name, theirs in seconds.items()}
        peers = ", ".join(f"{duration(theirs)} ({name})" for name, theirs in seconds.items())
        result = ", ".join(map(ratio, leads.values()))
        met = all(lead >= self.peers[name].target for name, lead in leads.items())
        if self.wcss:
            lowest = min(self.wcss(timed.result) for timed in times.values())
            excess = self.wcss(ours.result) / lowest - 1
            result += f"; WCSS {excess:+.3%}"
            met = met and bool(excess <= self.allowed_excess)

        row = Row(self.job, duration(ours.seconds), peers, result)
        if not has_target:
            return row
        targets = dict.fromkeys(f"{peer.target:g}×" for peer in self.peers.values())
        return row._replace(target=", ".join(targets), met=met)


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
                if name not in best or timed.seconds < best[name].seconds:
                    best[name] = timed
    return best


def once(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    result = call()
    return Timed(time.perf_counter() - start, result)


def versus(
    job: str,
    times: dict[str, Timed],
    target: float | None = None,
    note: str = "",
    sound: bool = True,
) -> Row:
    """A race's "ours" against its fastest peer. A target is met only by a `sound` result."""
    seconds, peer = min((timed.seconds, name) for name, timed in times.items() if name != "ours")
    lead = seconds / times["ours"].seconds
    result = f"{ratio(lead)}; {note}" if note else ratio(lead)
    row = Row(job, duration(times["ours"].seconds), f"{duration(seconds)} ({peer})", result)
    if target is None:
        return row
    return row._replace(target=f"{target:g}×", met=bool(lead >= target and sound))


def agree(holds: bool, job: str) -> None:
    """A time means nothing if the answers differ."""
    if not holds:
        raise SystemExit(f"The results disagree on: {job}")


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def ratio(times: float) -> str:
    return f"{times:.1f}×" if times > 2 else f"{times:.2f}×"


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
