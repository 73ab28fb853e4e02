"""## Ten times the rows

Each verb and option on 400k×6 and on 4M×6. Memory is the peak above that at the start of the larger
call, whose six columns take 192 MB.
"""

import ctypes
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, duration, extra_memory, once
from benchmarks.verbs import jobs

USUAL = 400_000


def run(folder: Path | None) -> Iterator[Row]:
    for small, large in zip(jobs(USUAL), jobs(10 * USUAL), strict=True):
        usual, tenfold = (next(iter(job.ours.values())) for job in (small, large))
        before, times = min(once(usual).seconds for _ in range(2)), []
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what earlier ones freed
        peak = extra_memory(lambda: times.append(once(tenfold).seconds))  # noqa: B023
        seconds = f"{duration(before)} to {duration(times[0])}"
        yield Row(
            small.name, seconds, "", f"{times[0] / before:.1f}× the time; {peak / 1e6:.0f} MB"
        )
