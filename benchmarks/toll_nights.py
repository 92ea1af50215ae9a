"""Time night 30 against night 8, at 2 million records a night, each as a whole `refresh` command.

Usage: python benchmarks/toll_nights.py FOLDER [NIGHT ...]
Each named night loads all the files up to it. `7 8 29 30` saves a quarter of an hour over the
default, which is every night.
"""

import sys
from pathlib import Path

from toll_speed import refresh, simulate

if __name__ == "__main__":
    files, inbox, lake = (Path(sys.argv[1]) / name for name in ("month", "inbox", "nightly"))
    simulate(files, 60_000_000, 30)
    for night in map(int, sys.argv[2:] or range(1, 31)):
        for file in files.glob("*/*.csv"):
            arrived = inbox / file.relative_to(files)
            if file.name[:10] <= f"2021-06-{night:02d}" and not arrived.exists():
                arrived.parent.mkdir(parents=True, exist_ok=True)
                arrived.hardlink_to(file)
        print("night {}: {:.1f} s, {:.1f} GB".format(night, *refresh(inbox, lake)), flush=True)
