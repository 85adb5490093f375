"""What the calls that apply a model share: its scan, its verdicts, and the names of groups."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fpduck.calls.request import Request
from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array, take, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.methods.protocol import Scorer, Scores
from fpduck.schema.kinds import find
from fpduck.schema.roles import Scan, checked
from fpduck.store.stored import Stored

STATUSES = ("ok", "unknown_levels", "missing_features", "unusual", "unclassified")
OK, UNKNOWN_LEVELS, MISSING_FEATURES, UNUSUAL, UNCLASSIFIED = range(len(STATUSES))


def scoring_scan(request: Request, stored: Stored, *, labelled: bool = False) -> Scan:
    """With `labelled`, rows with no label are left out, and new classes get the codes after the model's."""
    keep = find(request.arguments.get("keep"), request.columns, "keep")
    roles = replace(stored.roles, label=stored.roles.label if labelled else None, split_by=None, keep=keep)
    exact = stored.options["exact_levels"]
    return checked(
        Scan(roles, request.columns, (stored.method.needs,), exact_levels=exact, known=stored.vocabulary)
    )


@dataclass(frozen=True)
class Verdicts:
    scores: Scores  # the method's own, whether or not a verdict is given
    prediction: Array  # (b,) class, or -1 where there is none or it is withheld
    runner_up: Array
    probability: Array  # (b,) of the prediction; NaN where there is none
    status: Array  # (b,) index into STATUSES
    rows: Array
    measured_share: Array


def judge(scorer: Scorer, data: Data, bags_lacking: Array, new_level: Array) -> Verdicts:
    """`bags_lacking` (d,) counts training bags without each feature; `new_level` (c,) marks cells."""
    if data.bags == 0:
        none = np.zeros(0, np.int64)
        return Verdicts(Scores(none, none), none, none, np.zeros(0), none, np.zeros(0), np.zeros(0))
    scores = scorer.score(data)
    sizes = data.cell_sizes()
    rows, measured = data.per_bag(sizes), data.per_bag(data.measured())
    features = measured.shape[1]
    share = measured.sum(axis=1) / (rows * features) if features else np.full(data.bags, np.nan)
    lacks = (measured[:, bags_lacking == 0] == 0).any(axis=1)
    blank = (share == 0) & (bags_lacking == 0).any() if len(bags_lacking) else np.zeros(data.bags, bool)
    unknown = data.per_bag(sizes * new_level) > rows / 2 if new_level.any() else np.zeros(data.bags, bool)
    withheld = blank if scores.withheld is None else blank | scores.withheld
    unusual = withheld if scores.unusual is None else withheld | scores.unusual
    status = np.select(
        [blank, withheld & unknown, withheld, scores.prediction < 0, unusual, lacks, unknown],
        [MISSING_FEATURES, UNKNOWN_LEVELS, UNUSUAL, UNCLASSIFIED, UNUSUAL, MISSING_FEATURES, UNKNOWN_LEVELS],
        OK,
    )
    prediction = np.where(withheld, -1, scores.prediction)
    probability = np.full(data.bags, np.nan)
    if scores.probability is not None:
        probability = np.where(prediction < 0, np.nan, scores.probability[np.arange(data.bags), prediction])
    return Verdicts(
        scores, prediction, np.where(prediction < 0, -1, scores.runner_up), probability, status, rows, share
    )


def verdicts(stored: Stored, data: Data) -> Verdicts:
    known = np.array([len(levels) for levels in stored.vocabulary.levels], np.int64)
    lacking = to_numpy(stored.tables["data_features"]["bags_lacking"])
    return judge(stored.scorer, data, lacking, np.asarray((data.codes >= known).any(axis=1)))


def held_out_verdicts(scorer: Scorer, training: Data, data: Data) -> Verdicts:
    """As `verdicts`, for a model that is not stored. Both sets of bags have one vocabulary."""
    new_level = np.zeros(len(data.bag), bool)
    for seen, codes in zip(training.codes.T, data.codes.T):
        new_level |= ~np.isin(codes, seen)
    return judge(scorer, data, (training.per_bag(training.measured()) == 0).sum(axis=0), new_level)


def group_names(vocabulary: Vocabulary, codes: Array) -> pa.Array:
    """(c,) texts such as 'machine=A3, shift=night'. NULL where there are no factors."""
    group, example = rank(list(codes.T), len(codes))
    order = [(vocabulary.factors[at], vocabulary.levels[at], at) for at in vocabulary.factor_order]
    texts = [
        ", ".join(f"{factor}={_shown(levels[row[at]])}" for factor, levels, at in order) or None
        for row in codes[example].tolist()
    ]
    return take(to_arrow(texts), group)


def _shown(level: str | None) -> str:
    return "NULL" if level is None else "'NULL'" if level == "NULL" else level
