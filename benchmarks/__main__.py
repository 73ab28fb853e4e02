"""Run the benchmarks and print the tables of the scorecard.

A section is a file whose docstring opens with its heading, and whose `run(folder)` yields rows.
"""

import argparse
import os
import platform
import time
import warnings
from importlib import import_module
from importlib.metadata import version
from inspect import cleandoc
from pathlib import Path

from threadpoolctl import threadpool_info

import polars_kmeans as pk
from benchmarks.harness import ROOT, Row

PAGE = ROOT / "benchmarks/scorecard.md"
LIBRARIES = ["polars", "numba", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "dask-ml"]


def _headings() -> dict[str, str]:
    """Each section's heading, with the contests first."""
    files = sorted(PAGE.parent.glob("*.py"), key=lambda file: (file.stem != "contests", file))
    openings = {file.stem: file.read_text().partition("\n")[0].strip('"') for file in files}
    return {name: opening for name, opening in openings.items() if opening.startswith("## ")}


def _preamble() -> str:
    processor = Path("/proc/cpuinfo").read_text()
    model = processor.split("model name")[1].splitlines()[0].strip("\t: ")
    kernels = sorted({each["architecture"] for each in threadpool_info() if "architecture" in each})
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return cleandoc(f"""
        # Scorecard

        `make bench DATA=folder` writes this page, on Linux. The folder holds the public data sets
        of [README.md](README.md); without it their rows are left out.

        Measured on {os.cpu_count()} cores of an {model}, with the BLAS kernel {", ".join(kernels)},
        Python {platform.python_version()}, {libraries}.
        Contenders take turns in one process, with kernels compiled, and a time is the best of up
        to five runs. A ratio is the peer's time over ours.
        """)


def _line(row: Row) -> str:
    verdict = {True: "met", False: "**missed**", None: ""}[row.met]
    return "| " + " | ".join([*row[:-1], verdict]) + " |"


def _section(name: str, folder: Path | None) -> str:
    """Run a section, and print each row as it comes."""
    module, start = import_module(f"benchmarks.{name}"), time.perf_counter()
    lines = [
        module.__doc__,
        "| Job | Ours | Peer | Result | Target | |",
        "|---|---|---|---|---|---|",
    ]
    print(*lines, sep="\n")
    for row in module.run(folder):
        lines.append(_line(row))
        print(lines[-1], flush=True)
    print(f"\nThat took {time.perf_counter() - start:.0f} s.\n")
    lines.append(f"\nMeasured with version {pk.__version__} by `python -m benchmarks {name}`.")
    return "\n".join(lines)


def _write(section: str) -> None:
    """Put a section on the page, in place of its earlier run."""
    earlier = [f"## {part.strip()}" for part in PAGE.read_text().split("\n## ")[1:]]
    by_heading = {part.partition("\n")[0]: part for part in [*earlier, section]}
    parts = [by_heading[heading] for heading in _headings().values() if heading in by_heading]
    PAGE.write_text("\n\n".join([_preamble(), *parts]) + "\n")


def main() -> None:
    names = [*_headings()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(names)}")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--write", action="store_true", help=f"put the tables in {PAGE.name}")
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in names:
            parser.error(f"there is no section {name!r}, only {', '.join(names)}")
    warnings.filterwarnings("ignore", "The fit did not converge")
    for name in arguments.sections or names:
        section = _section(name, arguments.data and arguments.data.resolve())
        if arguments.write:
            _write(section)


if __name__ == "__main__":
    main()
