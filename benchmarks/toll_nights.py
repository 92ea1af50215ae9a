"""Time night 30 against night 8, at 2 million records a night, each as a whole `refresh` command.

Usage: python benchmarks/toll_nights.py FOLDER [FIRST_NIGHT LAST_NIGHT]
The other nights run in this process, on one Spark session, which halves the wait.
"""

import sys
from pathlib import Path

from toll_speed import refresh, simulate

import trajlake

TIMED = (8, 30)

if __name__ == "__main__":
    files, inbox, lake = (Path(sys.argv[1]) / name for name in ("month", "inbox", "nightly"))
    first, last = map(int, sys.argv[2:] or (1, 30))
    simulate(files, 60_000_000, 30)
    for night in range(first, last + 1):
        for file in files.glob(f"*/2021-06-{night:02d}_*.csv"):
            (inbox / file.parent.name).mkdir(parents=True, exist_ok=True)
            (inbox / file.relative_to(files)).hardlink_to(file)
        if night in TIMED:
            print("night {}: {:.1f} s, {:.1f} GB".format(night, *refresh(inbox, lake)), flush=True)
        else:
            inputs = {name: inbox / name for name in ("gantry", "entry", "exit")}
            summary = trajlake.refresh(trajlake.load_settings(lake=lake, ingest=inputs))
            print(
                f"  night {night}: {sum(summary.timings_s.values()):.1f} s in steps",
                summary.counts,
                flush=True,
            )
