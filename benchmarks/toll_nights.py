"""Time night 30 against night 8, each a whole `refresh` of that day's files.

Usage: python benchmarks/toll_nights.py FOLDER [RECORDS_A_NIGHT] [--catch-up]
With --catch-up, nights 1 to 7 and 9 to 29 are loaded a week at a time, which saves half an hour.
"""

import sys
from pathlib import Path

from toll_speed import refresh, simulate

if __name__ == "__main__":
    folder, *rest = [word for word in sys.argv[1:] if word != "--catch-up"]
    files, inbox, lake = (Path(folder) / name for name in ("month", "inbox", "nightly"))
    simulate(files, 30 * int(rest[0] if rest else 2_000_000), 30)
    for night in (7, 8, 15, 22, 29, 30) if "--catch-up" in sys.argv else range(1, 31):
        for file in files.glob("*/*.csv"):
            arrived = inbox / file.relative_to(files)
            if file.name[:10] <= f"2021-06-{night:02d}" and not arrived.exists():
                arrived.parent.mkdir(parents=True, exist_ok=True)
                arrived.hardlink_to(file)
        seconds, peak = refresh(inbox, lake)
        print(f"night {night}: {seconds:.1f} s, {peak:.1f} GB", flush=True)
