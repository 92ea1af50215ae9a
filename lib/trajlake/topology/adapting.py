"""Learning from an operator's labels without forgetting what the model knows."""

import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from trajlake.topology.model import REPEATABLE

_PARAMETERS = REPEATABLE | {
    "objective": "cross_entropy",
    "learning_rate": 0.3,
    "num_leaves": 4,
    "min_data_in_leaf": 12,
    "lambda_l2": 2,
    "max_delta_step": 2,
    "num_threads": 1,
}
_TREES = 15
_FOLDS = 4
_LABEL_WEIGHT = 4


def adapt(evidence: pd.DataFrame, scores: pd.Series, labels: pd.Series) -> pd.Series:
    """Add a few trees that correct the scores, if they put held-out labels right.

    Unlabelled pairs keep their present score as a soft target, the firmer the surer it is. So a
    correction reaches only pairs that resemble the labelled ones more than the rest.
    """
    known = labels.reindex(scores.index).to_numpy(float)
    rows, prior = np.flatnonzero(~np.isnan(known)), scores.to_numpy()
    mistakes = ((prior > 0.5) != known)[rows].sum()
    if mistakes < 2:
        return scores
    held_out = prior.copy()
    for fold in range(_FOLDS):
        hidden = known.copy()
        hidden[rows[fold::_FOLDS]] = np.nan
        held_out[rows[fold::_FOLDS]] = _corrected(evidence, prior, hidden)[rows[fold::_FOLDS]]
    if ((held_out > 0.5) != known)[rows].sum() >= mistakes:
        return scores
    return pd.Series(_corrected(evidence, prior, known), scores.index)


def _corrected(evidence: pd.DataFrame, prior: np.ndarray, known: np.ndarray) -> np.ndarray:
    prior, labelled = prior.clip(0.002, 0.998), ~np.isnan(known)
    features = np.column_stack([evidence.to_numpy(float), prior])
    data = lgb.Dataset(
        features,
        np.where(labelled, known, prior),
        weight=np.where(labelled, _LABEL_WEIGHT, (2 * prior - 1) ** 4),
        init_score=logit(prior),
    )
    return expit(
        logit(prior) + lgb.train(_PARAMETERS, data, _TREES).predict(features, raw_score=True)
    )
