"""spark-submit jobs/match.py --lake LAKE --roads FILE --points PATH [other options of `match`]"""

from trajlake.cli import main

if __name__ == "__main__":
    main("match")
