import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def spark():
    from trajlake.lake.session import get_spark

    return get_spark()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and yardsticks. CI makes its absence a failure."""
    folder = Path(os.environ.get("TRAJLAKE_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        give_up = pytest.fail if os.environ.get("TRAJLAKE_REQUIRE_SHARED") else pytest.skip
        give_up(f"no public data at {folder}; set TRAJLAKE_SHARED")
    return folder


@pytest.fixture
def cli(spark, monkeypatch, capsys):
    """Run a command in this process, on the shared session; return (status, stdout, stderr)."""
    from trajlake.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["trajlake", *map(str, arguments)])
        status = 0
        try:
            main()
        except SystemExit as ended:
            status = ended.code
        return status, *capsys.readouterr()

    return run
