"""## Ten times the rows

Each verb and option on 400k×6 and on 4M×6. Memory is the peak above that at the start of the larger
call, whose six columns take 192 MB.
"""

import ctypes
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, duration, extra_memory, once
from benchmarks.jobs import WIDTH, jobs

USUAL = 400_000
MOST_TIME, MOST_MEMORY = 15, 6  # the smaller table fits in a cache, and the larger does not


def run(folder: Path | None) -> Iterator[Row]:
    for small, large in zip(jobs(USUAL), jobs(10 * USUAL), strict=True):
        usual, tenfold = (next(iter(job.ours.values())) for job in (small, large))
        before, times = min(once(usual).seconds for _ in range(2)), []
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what earlier ones freed
        peak = extra_memory(lambda: times.append(once(tenfold).seconds))  # noqa: B023
        growth, share = times[0] / before, peak / (10 * USUAL * WIDTH * 8)
        yield Row(
            small.name,
            f"{duration(before)} to {duration(times[0])}",
            "",
            f"{growth:.1f}× the time; {peak / 1e6:.0f} MB",
            f"{MOST_TIME}×; {MOST_MEMORY}× the data",
            growth <= MOST_TIME and share <= MOST_MEMORY,
        )
