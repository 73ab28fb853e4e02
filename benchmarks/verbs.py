"""## Every verb and option

Each job beside the obvious way, from a frame to the result. For a fit that is scikit-learn's
`n_init=10` below 100,000 rows and its single start from there on, with the preparation that the
option needs. For scaling it is a Polars expression. Ours is the slowest of the interfaces that
offer the job (eager, lazy and expression). A loss of under a millisecond counts as met.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, size
from benchmarks.jobs import WIDTH, jobs


def run(folder: Path | None) -> Iterator[Row]:
    for n in (3000, 400_000):
        yield from (job.contest(f"{size(n, WIDTH)}, ") for job in jobs(n) if job.peer)
