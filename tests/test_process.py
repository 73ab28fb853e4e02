"""How the package behaves in a process: imports, threads, Ctrl-C, caches and progress."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import blobs, column, labels_of, table

import polars_kmeans as pk
from polars_kmeans._data import groups, pool, progress

PRELUDE = "import sys, numpy as np, polars as pl, polars_kmeans as pk\n"
ONE_KERNEL = """
from polars_kmeans._data.blocks import Block
from polars_kmeans._choose_k.gap import dispersions
print(dispersions(Block.of(np.array([[0.0], [2]]), np.ones(2)), [np.ones((1, 1))], 1)[0])
"""


def python(code, cwd=None, **environment):
    command, environment = [sys.executable, "-c", PRELUDE + code], os.environ | environment
    return subprocess.check_output(command, env=environment, cwd=cwd, text=True).strip()


def test_importing_loads_nothing_heavy():
    heavy = "{'numba', 'altair', 'pyarrow', 'pandas', 'jinja2', 'tqdm', 'dask'}"
    assert python(f"print({heavy} & set(sys.modules))") == "set()"


def test_the_thread_count_changes_no_bit():
    code = """
corners = pl.DataFrame({"x": [0.0, 0, 0.1, 0.1] * 1000, "y": [0.0, 0.1, 0, 0.1] * 1000})
noise = pl.DataFrame(np.random.default_rng(0).random((300_000, 4)))
print(round(corners.cluster.fit(k=2).wcss, 9), corners.cluster.kmeans(k=2)["cluster"].to_list())
print(noise.cluster.fit(k=7, scale="zscore").centers.rows())
wide = pl.DataFrame({"e": np.random.default_rng(0).random((30_000, 256), np.float32)})
print(wide.cluster.fit("e", k=40, metric="cosine").centers.rows())
"""
    one, two, eight = (python(code, POLARS_MAX_THREADS=count) for count in "128")
    assert one == two == eight
    assert one.startswith("10.0 ")


def test_concurrent_calls():
    frames = [table(blobs(30_000, 3, 4, seed=seed)) for seed in range(6)]
    queries = [frame.lazy().cluster.kmeans(k=4, scale="zscore") for frame in frames]
    expected = [labels_of(query.collect()) for query in queries]
    assert [*map(labels_of, pl.collect_all(queries))] == expected
    with ThreadPoolExecutor(6) as threads:
        assert [*map(labels_of, threads.map(pl.LazyFrame.collect, queries))] == expected


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "call",
    [
        "frame.head(4000).cluster.kmeans(k=50, n_init=10**6)",
        "frame.head(4000).lazy().cluster.kmeans(k=50, n_init=10**6).collect()",
        "frame.lazy().cluster.kmeans(k=900, algorithm='lloyd', n_init=50, tol=0).collect()",
    ],
)
def test_ctrl_c_ends_a_fit_that_would_take_hours(call):
    code = f"""
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
{PRELUDE}
frame = pl.DataFrame(np.random.default_rng(0).random((300_000, 8)))
frame.cluster.kmeans(k=2)
try:
    print(flush=True)
    {call}
except KeyboardInterrupt:
    print(frame.head(9).cluster.fit(k=2, scale="none").k)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0].strip() == "2"
        finally:
            child.kill()


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    code = """
import threading
frame = pl.DataFrame(np.random.default_rng(0).random((100_000, 4)))
def fit():
    print(frame.cluster.fit(k=3).wcss)
fit()
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
"""
    before, after = python(code).split()
    assert before == after


@pytest.mark.parametrize("stderr", [None, object()])
def test_stderr_need_not_be_a_file(monkeypatch, stderr):
    monkeypatch.setattr(sys, "stderr", stderr)
    assert column(1, 2, 9).cluster.fit(k=2).k == 2


@pytest.mark.parametrize(("terminal", "lines"), [(True, 1), (False, 0)])
def test_a_call_that_must_compile_says_so_once_in_a_terminal(tmp_path, terminal, lines):
    code = f"sys.stdout.isatty = lambda: {terminal}; sys.stderr = sys.stdout{ONE_KERNEL}"
    first, second = (python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.count("polars_kmeans is compiling") == first.count("\n") == lines
    assert second == "0.5"


def test_without_the_compiler_a_fit_says_why_it_cannot_run():
    code = """
try:
    pl.DataFrame({"x": [1, 2]}).cluster.fit(k=1)
except pk.ClusterError as error:
    print(error)
"""
    assert python(code, NUMBA_DISABLE_JIT="1").startswith("NUMBA_DISABLE_JIT is set")


@pytest.mark.heavy
def test_the_command_compiles_every_kernel_and_all_that_the_manual_needs(tmp_path):
    def compiled_by(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-m", *arguments], env=environment, check=True)
        return {path.name for path in tmp_path.rglob("*.nbc")}

    compiled = compiled_by("polars_kmeans")
    kernels = {
        f"{path.stem}.{name}"
        for path in Path(pk.__file__).parent.glob("_kernels/*.py")
        for name in re.findall(r"^@kernel\ndef (\w+)", path.read_text("utf-8"), re.MULTILINE)
    }
    assert {re.sub(r"_[0-9a-f]{12}-.*", "", name) for name in compiled} == kernels
    manual = Path(__file__).with_name("test_docs.py")
    assert compiled_by("pytest", "-q", manual, "-k", "snippets or examples_run") == compiled


@pytest.mark.parametrize("damaged", ["nbi", "nbc"])
def test_an_emptied_cache_file_is_made_again(tmp_path, damaged):
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "0.5"
    (path,) = tmp_path.rglob(f"*sum_within*.{damaged}")
    path.write_bytes(b"")
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "0.5"
    assert path.stat().st_size > 0


@pytest.mark.skipif(sys.platform == "win32", reason="sets a POSIX limit")
@pytest.mark.parametrize("room", [0, 4000], ids=["for nothing", "for the index alone"])
def test_a_full_disk_only_stops_the_caching(tmp_path, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    assert python(limit + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "0.5"
    assert not any(tmp_path.rglob("*.nbc"))


def test_a_newer_numba_compiles_without_the_shortcut(tmp_path):
    newer = "import numba; numba.version_info = numba.version_info._replace(short=(9, 0))"
    code = f"{newer}{ONE_KERNEL}print('polars_kmeans._kernels.shortcut' in sys.modules)"
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["0.5", "False"]


def test_an_edit_to_a_callee_is_never_served_stale_nor_needs_a_writable_package(tmp_path):
    package = tmp_path / "polars_kmeans"
    shutil.copytree(Path(pk.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "_kernels/__pycache__").touch()  # unlike permissions, this stops root too
    options = {"cwd": tmp_path, "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    assert python(ONE_KERNEL, **options) == "0.5"
    assert sys.platform != "linux" or any((tmp_path / "cache").rglob("*sum_within*.nbi"))
    callee = package / "_kernels/nearest.py"
    callee.write_text(
        callee.read_text().replace("multiply_add(offset,", "multiply_add(4 * offset,")
    )
    assert python(ONE_KERNEL, **options) == "1.0"


@pytest.mark.parametrize(
    ("wanted", "terminal", "patience", "shown"),
    [
        (True, False, 60, True),
        (None, True, 0, True),
        (None, True, 60, False),
        (None, False, 0, False),
        (False, True, 0, False),
    ],
)
def test_progress(monkeypatch, capsys, wanted, terminal, patience, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", patience)
    column(1, 2, 9).cluster.fit(k=2, progress=wanted)
    assert bool(capsys.readouterr().err) == shown


def test_no_task_calls_polars(monkeypatch, tiny_blocks):
    """Inside a query every thread of Polars may be waiting for our tasks, so that would hang."""
    called = set()

    def watch(frame, *_):
        called.add((frame.f_globals.get("__name__", ""), frame.f_code.co_name))

    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=200), "n": rng.integers(9, size=200)}).with_columns(
        day=pl.col("n").cast(pl.Date),
        kind=pl.col("n").cast(str) + "a",
        gaps=pl.col("n").replace(3, None),
    )
    monkeypatch.setattr(groups, "MOST_VALUES", 1)  # so that each group is a task
    pool._pool.cache_clear()
    threading.setprofile(watch)
    try:
        for columns in (["x", "n"], frame.columns):
            model = frame.cluster.fit(columns, k=3, scale="robust", streaming=True)
            frame.cluster.kmeans(columns, k=3, scale="zscore").cluster.silhouette(model=model)
            frame.cluster.predict(model).cluster.scale(columns).cluster.scale(columns, by="cluster")
            shops = frame.with_columns(shop=pl.int_range(200) % 4)
            for codes in (None, [4, date(1970, 1, 6)]):
                shops.cluster.kmeans(columns, k=3, by="shop", missing_values=codes)
    finally:
        threading.setprofile(None)
        pool._pool.cache_clear()
    assert ("polars_kmeans._fit", "fit") in called
    plain_python = "polars.schema", "polars.datatypes"
    in_polars = {
        name
        for module, name in called
        if module.startswith("polars.") and not module.startswith(plain_python)
    }
    assert in_polars <= {"thread_pool_size"}
