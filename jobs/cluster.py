"""spark-submit jobs/cluster.py --lake LAKE [the options of `trajlake cluster`]"""

from trajlake.cli import main

if __name__ == "__main__":
    main("cluster")
