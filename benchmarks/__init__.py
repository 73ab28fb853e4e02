"""Our figures beside the peers', measured side by side. Run `python -m benchmarks --help`."""

import os
from pathlib import Path

# The old OpenBLAS inside faiss takes a new processor for a very old one, and some machines name a
# slow kernel for all programs. It reads this as it loads.
_FLAGS = Path("/proc/cpuinfo").read_text().split()
if "avx2" in _FLAGS:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512bw" in _FLAGS else "Haswell"
