import pandas as pd
import pyarrow as pa
import pytest
from toll_cases import passages, reads

import trajlake
from trajlake.simulation.tolls.settings import FAULTS, TollSimulation
from trajlake.tolls import distributed


def in_order(table, *key):
    table = table.toArrow() if hasattr(table, "toArrow") else table
    return table.sort_by([(column, "ascending") for column in key]).to_pylist()


def assert_same(found, expected):
    assert in_order(found("trips"), "trip_id", "started_at") == in_order(
        expected.trips, "trip_id", "started_at"
    )
    key = ("day", "kind", "a", "b", "c")
    assert in_order(found("summaries"), *key) == in_order(expected.summaries, *key)


def test_any_order_of_files_gives_the_trips_and_summaries_of_one_run(spark, tmp_path):
    folder, lake = tmp_path / "in", tmp_path / "lake"
    folder.mkdir()
    rows = pd.concat(passages({"A B C D E F G H I J": 60, "A B K": 20}, day) for day in range(5))
    # Without its middle read, this trip falls apart, and its end starts on the next day.
    rows = pd.concat(
        [rows, reads("long", "A@0 B@40000 C@80000 D@120000 E@160000 F@200000 G@240000")]
    )
    day, hinge = rows.time.dt.day, (rows.trip_id == "long") & (rows.node_id == "B")

    def night(**files):
        for name, chosen in files.items():
            (rows[chosen] if not isinstance(chosen, pd.DataFrame) else chosen).to_csv(
                folder / f"{name}.csv", index=False
            )
        counts = trajlake.ingest(
            trajlake.load_settings(lake=lake, ingest={"passages": folder}), spark
        ).counts
        assert counts["read"] == sum(
            counts[name] for name in ("kept", "excluded", "duplicate", "rejected")
        )
        return counts

    broken = pd.concat(
        [rows[day == 1], rows[:2].assign(time="soon"), reads("retracted", "A@0 B@60")]
    )
    night(first=broken, later=day >= 3)
    late = night(second=day == 2, overlap=(day <= 3) & (rows.node_id == "C"))
    assert (late["kept"], late["duplicate"]) == (
        (day == 2).sum(),
        ((day <= 3) & (rows.node_id == "C")).sum(),
    )
    assert trajlake.Lake(lake, spark).read("rejected").count() == 2
    night(first=(day == 1) & ~hinge & (rows.node_id != "C"))
    opened = trajlake.Lake(lake, spark)
    assert_same(opened.read, trajlake.fuse_trips(passages=folder))
    assert opened.read("rejected").count() == 0

    (folder / "later.csv").unlink()
    assert night()["files"] == 0
    assert trajlake.Lake(lake, spark).head.versions == opened.head.versions


def test_spark_frames_in_many_buckets_give_what_memory_gives(spark, monkeypatch):
    traffic = trajlake.toll_traffic(
        TollSimulation(gantries=30, records=20_000, days=2, faults=FAULTS["harsh"])
    )
    monkeypatch.setattr(distributed, "count_buckets", lambda reads, slots: 5)
    frames = [
        spark.createDataFrame(table.set_column(6, "TradeTime", table[6].cast(pa.string())))
        for table in traffic[:3]
    ]
    found, expected = trajlake.fuse_trips(*frames), trajlake.fuse_trips(*traffic[:3])
    assert_same(found._asdict().get, expected)
    assert found.counts == expected.counts
    topology = trajlake.find_topology(found)
    pd.testing.assert_frame_equal(topology.links, trajlake.find_topology(expected).links)
    assert in_order(trajlake.repair_trips(found, topology), "trip_id") == in_order(
        trajlake.repair_trips(expected, topology), "trip_id"
    )


def test_delta_and_uri_inputs_read_like_files_and_the_rules_are_fixed(spark, tmp_path):
    rows = passages({"A B C": 10})
    rows[:20].to_csv(tmp_path / "a [1].csv", index=False)
    spark.createDataFrame(rows[20:].astype(str)).write.format("delta").save(str(tmp_path / "table"))
    lake = "catalog:tolls_test"
    spark.sql(f"CREATE SCHEMA tolls_test LOCATION '{tmp_path}/schema'")
    for source in (f"file:{tmp_path}/a*.csv", tmp_path / "table"):
        trajlake.ingest(trajlake.load_settings(lake=lake, ingest={"passages": source}), spark)
    assert [trip.node_ids for trip in spark.table("tolls_test.trips").collect()] == [
        ["A", "B", "C"]
    ] * 10
    with pytest.raises(trajlake.InputError, match="built with etc_only = False"):
        trajlake.ingest(
            trajlake.load_settings(lake=lake, ingest={"passages": source, "etc_only": True}), spark
        )
