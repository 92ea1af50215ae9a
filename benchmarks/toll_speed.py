"""Time `refresh` against the yardstick, as whole commands, and check `ttv` and `cntv` against it.

Usage: python benchmarks/toll_speed.py FOLDER RECORDS [trajlake] [spark] [duckdb]
The simulated files are kept in FOLDER and used again. Run it on an idle machine.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from deltalake import DeltaTable

TRAJLAKE = Path(sys.executable).with_name("trajlake")
YARDSTICK = Path(os.environ.get("TRAJLAKE_SHARED", "../shared")) / "yardsticks/paper_features.py"


def timed(*command):
    """Return a command's seconds, and the peak resident GB of all its processes together."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                sys.exit(f"failed: {command}")
            return time.perf_counter() - started, peak / 1e9


def refresh(files, lake, *options):
    inputs = [word for name in ("gantry", "entry", "exit") for word in (f"--{name}", files / name)]
    return timed(TRAJLAKE, "refresh", "--lake", lake, *inputs, *options)


def simulate(files, records, days):
    if not files.exists():
        size = ("--gantries", 1050, "--records", records, "--days", days)
        timed(TRAJLAKE, "simulate", "tolls", "--out", files, "--seed", 1, *size)


def check_counts(lake, out):
    columns = ["from_node", "to_node", "ttv", "cntv"]
    expected = pd.read_parquet(out / "candidates")[columns]
    ours = pd.read_parquet(DeltaTable(lake / "candidates").file_uris(), columns=columns)
    print(f"  {len(expected.merge(ours)):,} of its {len(expected):,} pairs have our ttv and cntv")


if __name__ == "__main__":
    folder, records, *engines = sys.argv[1:]
    files, lake = Path(folder) / f"files-{records}", Path(folder) / f"lake-{records}"
    simulate(files, records, 5)
    for engine in engines or ("trajlake", "spark", "duckdb"):
        out = lake if engine == "trajlake" else Path(folder) / engine
        shutil.rmtree(out, ignore_errors=True)
        if engine == "trajlake":
            seconds, peak = refresh(files, lake, "--etc-only", "--topology-only")
        else:
            seconds, peak = timed(sys.executable, YARDSTICK, engine, files, out)
        print(f"{engine}: {seconds:.1f} s, {peak:.1f} GB", flush=True)
        if engine != "trajlake" and lake.exists():
            check_counts(lake, out)
