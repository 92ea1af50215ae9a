"""spark-submit jobs/export.py TABLE --lake LAKE --out FILE"""

from trajlake.cli import main

if __name__ == "__main__":
    main("export")
