import numpy as np
from toll_cases import link_table, links_of, nights, pairs

from trajlake.pipelines.judging import Guidance
from trajlake.topology import safety
from trajlake.topology.official import compare

MAIN, BRANCH, RAMP = "AEN 1 2 3 4 BEX", "AEN 1 5 6 CEX", "AEN 1 2 DEX"
USUAL = {MAIN: 400, "AEN 1 2 (3) 4 BEX": 8, BRANCH: 150, RAMP: 60, "DEN 3 4 BEX": 100}
LINKS = links_of(MAIN, BRANCH, RAMP, "DEN 3")
UNREAD = {"AEN 1 (2) 3 4 BEX": 400, BRANCH: 150, "AEN 1 (2) DEX": 60, "DEN 3 4 BEX": 100}


def without(*routes):
    return {route: count for route, count in USUAL.items() if route not in routes}


def health(decided, node):
    return decided.nodes.set_index("node_id").health[node]


def test_a_closure_is_reported_on_its_first_day_and_so_is_its_end():
    shut = without(BRANCH)
    found = list(nights([USUAL] * 3 + [shut] * 9 + [USUAL]))
    branch = links_of("1 5 6 CEX")
    assert [changes for _, changes, _ in found] == [{}] * 3 + [{"closed": branch}] + [{}] * 8 + [
        {"reopened": branch}
    ]
    assert [links for links, _, _ in found] == [LINKS] * 3 + [LINKS - branch] * 9 + [LINKS]
    assert health(found[3][2], "5") == "no_traffic"


def test_a_turn_between_live_nodes_opens_and_closes():
    turn = USUAL | {"AEN 1 5 6 4 BEX": 50}
    found = [changes for _, changes, _ in nights([USUAL] * 6 + [turn] * 2 + [USUAL] * 2)]
    assert found == [{}] * 6 + [{"opened": {"6 4"}}, {}, {"closed": {"6 4"}}, {}]


def test_a_new_gantry_replaces_the_link_that_it_stands_on():
    after = without(BRANCH) | {"AEN 1 5 7 6 CEX": 150, "AEN 1 5 (7) 6 CEX": 4}
    found = [changes for _, changes, _ in nights([USUAL] * 4 + [after] * 3)]
    assert found == [{}] * 4 + [{"closed": {"5 6"}, "opened": {"5 7", "7 6"}}, {}, {}]


def test_a_quiet_link_is_not_a_closed_one():
    found = list(nights([USUAL | {"AEN 1 5 FEX": 8}] + [USUAL] * 9))
    assert all(links == LINKS | {"5 FEX"} and not changes for links, changes, _ in found)
    assert found[-1][2].history.query("to_node == 'FEX'").status.item() == "undriven"


def test_a_silent_gantry_is_not_a_new_road():
    found = list(nights([USUAL] + [UNREAD] * 3 + [USUAL] * 7))
    assert all(links == LINKS and not changes for links, changes, _ in found)
    assert [health(decided, "2") for _, _, decided in found] == ["ok"] + ["silent"] * 3 + [
        "interrupted"
    ] * 6 + ["ok"]


def test_a_whole_section_can_fall_silent():
    road = "AEN 1 2 3 4 5 6 7 8 9 BEX"
    found = list(nights([{road: 200}] * 2 + [{"AEN 1 2 (3) (4) (5) (6) (7) (8) 9 BEX": 200}] * 2))
    assert all(links == links_of(road) and not changes for links, changes, _ in found)
    assert health(found[-1][2], "5") == "silent"


def test_a_mistaken_official_link_is_refused_or_can_be_taken_back():
    lists = [
        link_table(*sorted(LINKS | extra), distance_m=np.nan)
        for extra in ({"BEX AEN", "4 TYPO"}, set())
    ]
    found = nights([USUAL] * 2, [Guidance(official=official) for official in lists])
    assert [links for links, _, _ in found] == [LINKS | {"4 TYPO"}, LINKS]


def test_a_silent_booth_keeps_its_link():
    found = list(nights([USUAL] * 2 + [without("DEN 3 4 BEX") | {"(DEN) 3 4 BEX": 100}] * 9))
    assert all(links == LINKS and not changes for links, changes, _ in found)
    assert health(found[-1][2], "DEN") == "silent"


def test_the_skip_is_published_when_the_grace_period_ends():
    found = list(nights([USUAL] * 3 + [UNREAD] * 9))
    removal = {"closed": {"1 2", "2 3", "2 DEX"}, "opened": {"1 3", "1 DEX"}}
    assert [changes for _, changes, _ in found] == [{}] * 6 + [removal] + [{}] * 5
    assert found[-1][0] == LINKS - removal["closed"] | removal["opened"]
    assert health(found[-1][2], "2") == "removed"


def test_a_removed_gantry_can_leave_a_link_from_booth_to_booth():
    days = [USUAL | {"FEN 8 FEX": 80}] * 2 + [USUAL | {"FEN (8) FEX": 80}] * 12
    assert list(nights(days))[-1][0] == LINKS | {"FEN FEX"}


def test_the_official_topology_seeds_the_first_night_and_traffic_overrules_it():
    listed = sorted(LINKS - {"5 6", "2 DEX"} | {"2 4", "6 5", "4 GEX"})
    ((links, _, decided),) = nights(
        [USUAL], [Guidance(official=link_table(*listed, distance_m=1234.0))]
    )
    diff = compare(decided.pairs)
    verdicts = {verdict: pairs(rows) for verdict, rows in diff.groupby("verdict")}
    assert links == LINKS | {"4 GEX"}
    assert verdicts == {
        "confirmed": LINKS - {"5 6", "2 DEX"},
        "contradicted": {"2 4", "6 5"},
        "undriven": {"4 GEX"},
        "missing": {"5 6", "2 DEX"},
    }
    assert diff.query("to_node == 'DEX'").trips.item() == 60
    assert set(decided.history.query("from_node == '1'").distance_source) == {"official"}


def test_the_official_topology_exposes_a_gantry_that_is_silent_from_the_start():
    official = link_table(*sorted(LINKS), distance_m=np.nan)
    ((links, _, decided),) = nights([UNREAD], [Guidance(official=official)])
    assert (links, health(decided, "2")) == (LINKS, "silent")


def test_implausible_nights_are_objected_to():
    many = {f"A{n}EN a{n} b{n} B{n}EX": 60 for n in range(10)}
    _, (_, _, decided) = nights([many, dict(list(many.items())[:6])])
    assert "drop 12 of 30 links" in safety.too_many_dropped(decided.pairs, 0.1)
    assert safety.too_many_dropped(decided.pairs, 0.5) is None
    assert "files may be missing" in safety.mostly_missing({1: 1000, 2: 900, 3: 300}, [1, 2, 3])
    assert safety.mostly_missing({1: 1000, 2: 900, 3: 600}, [1, 2, 3]) is None
    assert (bool(safety.mostly_rejected(10, 6)), bool(safety.mostly_rejected(10, 5))) == (
        True,
        False,
    )
