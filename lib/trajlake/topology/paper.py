"""The paper's model: LightGBM on five features, with Table 9's settings or a search."""

from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from trajlake.core.errors import InputError
from trajlake.topology.candidates import PAPER_FEATURES

FOLDS = 5

# Each parameter's optimal value, and its search range.
_TABLE_9: dict[str, tuple[Any, Any]] = {
    "n_estimators": (80, range(10, 501, 10)),
    "learning_rate": (0.1, (0.1, 0.01, 0.001)),
    "max_depth": (5, range(3, 11)),
    "num_leaves": (7, range(2, 51)),
    "min_child_samples": (5, range(5, 51, 5)),
    "min_child_weight": (0.001, (0.001, 0.01, 0.1)),
    "min_split_gain": (0, (0, 0.1, 0.5)),
    "reg_alpha": (0, (0, 0.1, 0.5)),
    "reg_lambda": (0, (0, 0.1, 0.5)),
    "subsample": (0.5, (0.5, 0.7, 0.9)),
    "colsample_bytree": (0.5, (0.5, 0.7, 0.9)),
    "subsample_freq": (3, (1, 3, 5)),
}
PUBLISHED = {name: best for name, (best, _) in _TABLE_9.items()}


def classifier(parameters: dict[str, Any] = PUBLISHED) -> LGBMClassifier:
    return LGBMClassifier(**parameters, random_state=1, n_jobs=1, verbose=-1)


def folds() -> StratifiedKFold:
    return StratifiedKFold(FOLDS, shuffle=True, random_state=1)


def paper_scores(candidates: pd.DataFrame, labels: pd.Series, grid_search: bool) -> pd.Series:
    """Train on the labelled candidates, and score all that pass the rules."""
    features = candidates.loc[candidates.rule.isna(), PAPER_FEATURES].astype(float)
    known = labels.reindex(features.index).dropna().astype(int)
    if np.bincount(known, minlength=2).min() < FOLDS:
        raise InputError(
            "the paper's model learns from labels, "
            f"and needs {FOLDS} true and {FOLDS} false candidates; "
            f"there are {known.sum()} and {len(known) - known.sum()}. Pass --labels or --roads, "
            "or drop the preset"
        )
    examples = features.loc[known.index]
    model = classifier(search(examples, known) if grid_search else PUBLISHED).fit(examples, known)
    return pd.Series(np.asarray(model.predict_proba(features))[:, 1], features.index)


def search(features: pd.DataFrame, labels: pd.Series) -> dict[str, Any]:
    """Search one parameter at a time, since the whole grid has over a billion points."""

    def quality(parameters: dict[str, Any]) -> float:
        return float(
            cross_val_score(
                classifier(parameters), features, labels, cv=folds(), scoring="neg_log_loss"
            ).mean()
        )

    best = PUBLISHED
    for name in reversed(_TABLE_9):
        best = max([best, *(best | {name: value} for value in _TABLE_9[name][1])], key=quality)
    return best
