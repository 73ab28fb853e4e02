"""Run the benchmarks and print the tables of the scorecard."""

import argparse
import os
import platform
import warnings
from importlib import import_module
from importlib.metadata import version
from inspect import cleandoc
from pathlib import Path

from benchmarks.harness import ROOT, Row

SECTIONS = [
    "same_work",
    "quality",
    "preparation",
    "defaults",
    "small",
    "embeddings",
    "labelled",
    "choosing",
    "production",
    "drift",
    "large",
    "startup",
    "charts",
    "sized",
    "verbs",
    "growth",
    "width",
]
PAGE = ROOT / "benchmarks/scorecard.md"
LIBRARIES = ["polars", "numba", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "dask-ml"]


def _preamble() -> str:
    processor = Path("/proc/cpuinfo").read_text()
    model = processor.split("model name")[1].splitlines()[0].strip("\t: ")
    vectors = "AVX-512" if "avx512f" in processor else "AVX2" if "avx2" in processor else "no AVX2"
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return cleandoc(f"""
        # Scorecard

        `make bench DATA=folder` writes this page, on Linux. The folder holds the public data sets
        of [README.md](README.md); without it their rows are left out.

        Measured on {os.cpu_count()} cores of an {model} ({vectors}), with
        Python {platform.python_version()}, {libraries}.
        Contenders take turns in one process, with kernels compiled, and a time is the best of up
        to five runs. A ratio is the peer's time over ours.
        """)


def _line(row: Row) -> str:
    verdict = {True: "met", False: "**missed**", None: ""}[row.met]
    return "| " + " | ".join([*row[:-1], verdict]) + " |"


def _section(name: str, folder: Path | None) -> str:
    module = import_module(f"benchmarks.{name}")
    lines = [
        f"{module.__doc__}\n| Job | Ours | Peer | Result | Target | |\n|---|---|---|---|---|---|"
    ]
    print(lines[0])
    for row in module.run(folder):
        lines.append(_line(row))
        print(lines[-1], flush=True)
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}"
    )
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--write", action="store_true", help=f"put the tables in {PAGE.name}")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The fit did not converge")
    for name in arguments.sections or SECTIONS:
        text = _section(name, arguments.data and arguments.data.resolve())
        if arguments.write:
            earlier = PAGE.read_text().split("\n\n## ")[1:] if PAGE.exists() else []
            by_title = {part.partition("\n")[0]: part.strip() for part in [*earlier, text[3:]]}
            PAGE.write_text("\n\n## ".join([_preamble(), *by_title.values()]) + "\n")


if __name__ == "__main__":
    main()
