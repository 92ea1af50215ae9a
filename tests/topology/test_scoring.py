import json

import numpy as np
import pandas as pd
import pytest
from toll_cases import link_table, pairs

import trajlake
from trajlake.pipelines.train_links import as_example, train_links
from trajlake.simulation.tolls.settings import FAULTS, TollSimulation
from trajlake.topology import paper
from trajlake.topology.adapting import adapt
from trajlake.topology.evaluation import against_truth
from trajlake.topology.model import builtin_model, load_model


@pytest.fixture(scope="module")
def traffic():
    return trajlake.toll_traffic(
        TollSimulation(seed=13, gantries=100, records=250_000, days=1, faults=FAULTS["harsh"])
    )


@pytest.fixture(scope="module")
def tolls(traffic):
    return trajlake.fuse_trips(*traffic[:3])


@pytest.fixture(scope="module")
def labels(traffic, tolls):
    scored = trajlake.find_topology(tolls).candidates.dropna(subset="nsr")[["from_node", "to_node"]]
    return scored.assign(label=(scored.from_node + " " + scored.to_node).isin(pairs(traffic.truth)))


def f1(found, traffic):
    return against_truth(found.links, traffic.truth, 5)["f1"]


def test_labels_hold_even_when_wrong_and_change_nothing_else(tolls, labels):
    before = pairs(trajlake.find_topology(tolls).links)
    flipped = labels.groupby("label").head(2).assign(label=lambda rows: ~rows.label)
    given = pd.concat([flipped, link_table("new1 new2", label=True)])
    after = pairs(trajlake.find_topology(tolls, labels=given).links)
    assert after == (before | pairs(given[given.label])) - pairs(given[~given.label])


@pytest.mark.parametrize("seed", range(3))
def test_a_few_dozen_labels_do_no_harm(traffic, tolls, labels, seed):
    found = trajlake.find_topology(tolls, labels=labels.sample(36, random_state=seed))
    assert f1(found, traffic) >= f1(trajlake.find_topology(tolls), traffic)


def test_labels_teach_a_kind_of_mistake():
    rng = np.random.default_rng(0)
    evidence = pd.DataFrame(rng.random((1000, 3)))
    odd_kind = evidence[0] > 0.92
    truth = (evidence[1] > 0.5) | odd_kind
    scores = pd.Series(np.where(evidence[1] > 0.5, 0.99, np.where(odd_kind, 0.2, 0.01)))
    given = pd.concat(
        [truth[odd_kind].sample(24, random_state=0), truth[~odd_kind].sample(12, random_state=0)]
    )
    assert ((scores > 0.5) != truth).sum() > 30
    assert ((adapt(evidence, scores, given) > 0.5) != truth).sum() <= 3


def test_evidence_does_not_depend_on_the_amount_of_traffic(traffic):
    window, candidates, _ = as_example(traffic)
    busier = type(window)(
        window.nodes, {k: rows.assign(n=rows.n * 100) for k, rows in window.counts.items()}
    )
    scaled = candidates.assign(**candidates[["ttv", "shared", "steps"]] * 100)
    sure = candidates.index[candidates.rule.isna() & (candidates.steps >= 60)]
    usual, more = (
        builtin_model().assess(*given)[1][sure] > 0.5
        for given in ((window, candidates), (busier, scaled))
    )
    assert usual.equals(more)


def test_the_papers_model_learns_from_labels_and_needs_them(traffic, tolls, labels):
    settings = trajlake.load_settings(presets=["paper"])
    found = trajlake.find_topology(
        tolls, labels=labels.sample(frac=0.5, random_state=0), settings=settings
    )
    assert 0.9 < f1(found, traffic) < f1(trajlake.find_topology(tolls), traffic)
    with pytest.raises(trajlake.InputError, match="learns from labels"):
        trajlake.find_topology(tolls, settings=settings)


def test_the_grid_search_moves_off_a_poor_setting(monkeypatch):
    monkeypatch.setattr(paper, "_TABLE_9", {"n_estimators": (1, (1, 40))})
    monkeypatch.setattr(paper, "PUBLISHED", {"n_estimators": 1})
    features = pd.DataFrame({"x": np.arange(200.0) % 17})
    assert paper.search(features, (features.x > 8).astype(int)) == {"n_estimators": 40}


def test_a_trained_model_is_used_and_a_newer_format_is_refused(traffic, tolls, tmp_path):
    train_links(tmp_path, networks=4)
    found = trajlake.find_topology(
        tolls, settings=trajlake.load_settings(topology={"model": tmp_path})
    )
    assert f1(found, traffic) > 0.95
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(trajlake.InputError, match="format version 99"):
        load_model(tmp_path)
