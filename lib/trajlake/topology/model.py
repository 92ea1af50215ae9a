"""The link model: two LightGBM rounds, the second of which sees the first's view of the network."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import lightgbm as lgb
import numpy as np
import pandas as pd

from trajlake.core.errors import InputError
from trajlake.topology.evidence import first_belief, own_evidence, related_evidence
from trajlake.topology.window import Window

FORMAT_VERSION = 1
BUILTIN = Path(__file__).with_name("builtin")

REPEATABLE: dict[str, Any] = {
    "objective": "binary",
    "deterministic": True,
    "force_row_wise": True,
    "seed": 1,
    "verbose": -1,
}
_PARAMETERS = REPEATABLE | {
    "learning_rate": 0.1,
    "num_leaves": 24,
    "min_data_in_leaf": 60,
    "lambda_l2": 10,
    "feature_fraction": 0.6,
}
_TREES = (200, 200)
# Evidence that can only count one way, which keeps the model sane on networks unlike any it saw.
_FOR = (
    "share_out",
    "share_in",
    "share_best",
    "share_worst",
    "share_of_top",
    "share_of_reads",
    "adjacent",
    "belief",
    "goes_on",
    "came_by",
)
_AGAINST = (
    "through",
    "through_believed",
    "detour_belief",
    "to_is_extra",
    "from_is_extra",
    "other_exits",
    "other_entries",
)


class Example(NamedTuple):
    """A network to learn from. `links` holds the keys of its true links."""

    window: Window
    candidates: pd.DataFrame
    links: np.ndarray


@dataclass(frozen=True)
class LinkModel:
    rounds: tuple[lgb.Booster, ...]

    def assess(self, window: Window, candidates: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """Return the last round's evidence on the possible pairs, and their scores from 0 to 1."""
        own, belief = own_evidence(window, candidates), first_belief(window, candidates)
        evidence = own
        for booster in self.rounds if len(own) else ():
            evidence = own.join(related_evidence(window, belief))
            belief = pd.Series(booster.predict(evidence[booster.feature_name()]), own.index)
        return evidence, belief

    @classmethod
    def train(cls, examples: Sequence[Example]) -> Self:
        owns = [own_evidence(window, candidates) for window, candidates, _ in examples]
        beliefs = [first_belief(window, candidates) for window, candidates, _ in examples]
        labels = np.concatenate(
            [own.index.isin(e.links) for own, e in zip(owns, examples, strict=True)]
        )
        rounds = []
        for trees in _TREES:
            frames = [
                own.join(related_evidence(example.window, belief))
                for own, example, belief in zip(owns, examples, beliefs, strict=True)
            ]
            rounds.append(_fit(pd.concat(frames), labels, trees))
            beliefs = [pd.Series(rounds[-1].predict(frame), frame.index) for frame in frames]
        return cls(tuple(rounds))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for number, booster in enumerate(self.rounds):
            booster.save_model(folder / f"round-{number}.txt")
        manifest = {"kind": "links", "format_version": FORMAT_VERSION, "rounds": len(self.rounds)}
        (folder / "model.json").write_text(json.dumps(manifest) + "\n")


def _fit(evidence: pd.DataFrame, labels: np.ndarray, trees: int) -> lgb.Booster:
    # Pairs seen once or twice are most of the rows, and nearly all false: a sample is enough.
    rare = (evidence["sample"] < 3).to_numpy() & ~labels
    kept = ~rare | (np.random.default_rng(0).random(len(labels)) < 0.2)
    signs = [(name in _FOR) - (name in _AGAINST) for name in evidence.columns]
    return lgb.train(
        _PARAMETERS | {"monotone_constraints": signs},
        lgb.Dataset(evidence[kept], labels[kept], weight=np.where(rare, 5, 1)[kept]),
        trees,
    )


@cache
def builtin_model() -> LinkModel:
    return load_model(BUILTIN)


def load_model(folder: Path) -> LinkModel:
    try:
        manifest = json.loads((folder / "model.json").read_text())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"the model {folder} has format version {manifest['format_version']}, and this "
                f"trajlake reads up to {FORMAT_VERSION}; upgrade trajlake"
            )
        texts = [(folder / f"round-{at}.txt").read_text() for at in range(manifest["rounds"])]
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{folder} is not a link model ({error}); use builtin, paper, "
            "or a folder that `trajlake train-links` wrote"
        ) from None
    return LinkModel(tuple(lgb.Booster(model_str=text) for text in texts))
