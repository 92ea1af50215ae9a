"""The product in processes of its own, as users start it."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from toll_cases import passages

import trajlake

BIN, ROOT = Path(sys.executable).parent, Path(__file__).parents[2]


def run(*command, cwd, **environment):
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable} | environment
    return subprocess.run(
        [BIN / command[0], *command[1:]],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=500,
    )


@pytest.mark.parametrize(
    ("options", "environment", "message"),
    [
        (["--passages", "no_time.csv"], {}, "needs the column time"),
        (["--passages", "empty"], {}, "empty holds no files"),
        (
            ["--passages", "good.csv", "--config", "typo.toml"],
            {},
            "unknown setting 'topology.windw'",
        ),
        (["--passages", "good.csv"], {"JAVA_HOME": "/nowhere"}, "Spark needs Java"),
        ([], {}, "no toll input is named"),
    ],
)
def test_bad_input_gets_one_message_and_no_lake(tmp_path, options, environment, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "no_time.csv").write_text("trip_id,node_id\n1,A\n")
    (tmp_path / "typo.toml").write_text("[topology]\nwindw = 3\n")
    passages({"A B": 5}).to_csv(tmp_path / "good.csv", index=False)
    done = run("trajlake", "refresh", "--lake", "lake", *options, cwd=tmp_path, **environment)
    assert (done.returncode, len(done.stderr.splitlines()), message in done.stderr) == (
        2,
        1,
        True,
    ), done.stderr
    assert not (tmp_path / "lake").exists()


def test_a_job_runs_under_a_bare_spark_submit_in_any_machine_zone(tmp_path):
    passages({"A B C": 40}).to_csv(tmp_path / "good.csv", index=False)
    job = (ROOT / "jobs/ingest.py", "--lake", "lake", "--passages", "good.csv", "--json")
    done = run(
        "spark-submit",
        "--conf",
        "spark.ui.enabled=false",
        *job,
        cwd=tmp_path,
        TZ="Pacific/Auckland",
        SPARK_LOCAL_IP="127.0.0.1",
    )
    assert done.returncode == 0, done.stdout[-3000:]
    assert (
        json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))[
            "counts"
        ]["trips"]
        == 40
    )
    assert [folder.name for folder in (tmp_path / "lake/trips").glob("day=*")] == ["day=2021-06-01"]


def test_help_imports_nothing_heavy():
    code = (
        "import sys, trajlake.cli; print({'pyspark', 'numba', 'pandas', "
        "'pyarrow'} & set(sys.modules))"
    )
    assert run("python", "-c", code, cwd=ROOT).stdout == "set()\n"


def test_every_public_name_resolves():
    assert all(callable(getattr(trajlake, name)) for name in trajlake.__all__)


def test_the_demo_runs_every_job_and_its_suggestions_work(cli, tmp_path):
    status, out, _ = cli("demo", "--lake", tmp_path)
    assert status == 0
    assert {"topology", "repaired_trips", "routes", "clusters"} <= set(
        trajlake.Lake(tmp_path).tables
    )
    suggested = [shlex.split(line)[1:] for line in out.partition("Try next:\n")[2].splitlines()]
    results = [cli(*command) for command in suggested]
    assert [status for status, _, _ in results] == [0] * 5
    assert "is refused" in results[0][1]
    assert "Linear SVM" in results[2][1]
