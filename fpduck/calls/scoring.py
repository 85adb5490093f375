"""What the calls that apply a model share: its scan, its verdicts, and the names of groups."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fpduck.calls.request import Request
from fpduck.calls.scope import Scope
from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array, take, to_arrow
from fpduck.core.codes import rank
from fpduck.methods.out_of_fold import COVERAGE, Predictions
from fpduck.methods.protocol import Scorer, Scores
from fpduck.schema.kinds import find, lookup
from fpduck.schema.levels import shown_level
from fpduck.schema.roles import Scan, checked
from fpduck.store.stored import Stored

STATUSES = ("ok", "unknown_levels", "missing_features", "unusual", "unclassified")
OK, UNKNOWN_LEVELS, MISSING_FEATURES, UNUSUAL, UNCLASSIFIED = range(len(STATUSES))


def scoring_scan(request: Request, stored: Stored, *, labelled: bool = False) -> Scan:
    """With `labelled`, rows with no label are left out, and new classes get the codes after the model's."""
    keep = find(request.arguments.get("keep"), request.columns, "keep")
    roles = replace(stored.roles, split_by=None, keep=keep)
    if not labelled:
        roles = replace(roles, label=None, target=None)
    needs_time = stored.uses_time or stored.method.needs == "sequences"
    wants_time = request.call == "anomalies" and lookup(roles.time or "", request.columns)
    if not (needs_time or wants_time):
        roles = replace(roles, time=None)
    exact = stored.options["exact_levels"]
    return checked(
        Scan(roles, request.columns, (stored.method.needs,), exact_levels=exact, known=stored.vocabulary)
    )


@dataclass(frozen=True)
class Verdicts:
    scores: Scores  # the method's own, whether or not a verdict is given
    prediction: Array  # (b,) as in `Scores`, or -1 where it is withheld
    runner_up: Array
    status: Array  # (b,) index into STATUSES

    def predictions(self, coverage: float = COVERAGE) -> Predictions:
        return replace(Predictions.of(self.scores, coverage), prediction=self.prediction)


def judge(scorer: Scorer, scope: Scope, data: Data) -> Verdicts:
    if data.bags == 0:
        none = np.zeros(0, np.int64)
        return Verdicts(Scores(none, none), none, none, none)
    scores = scorer.score(data)
    unusual, far, incomplete = (
        np.zeros(data.bags, bool) if flags is None else flags
        for flags in (scores.unusual, scores.withheld, scores.incomplete)
    )
    has_gaps, blank = scope.gaps(data, data.measured())
    unknown, unplaced = scope.new_levels(data)
    withheld = blank | far | unplaced
    # The first rule that holds gives the status, so the reasons for no verdict come first.
    rules = [
        (blank, MISSING_FEATURES),
        (withheld & unknown, UNKNOWN_LEVELS),
        (withheld, UNUSUAL),
        (scores.prediction < 0, UNCLASSIFIED),
        (incomplete, MISSING_FEATURES),  # absent rows also make a bag unusual, and are the cause
        (unusual, UNUSUAL),
        (has_gaps, MISSING_FEATURES),
        (unknown, UNKNOWN_LEVELS),
    ]
    status = np.select([holds for holds, _ in rules], [np.int8(code) for _, code in rules], np.int8(OK))
    prediction = np.where(withheld, -1, scores.prediction)
    return Verdicts(scores, prediction, np.where(prediction < 0, -1, scores.runner_up), status)


def verdicts(stored: Stored, data: Data) -> Verdicts:
    return judge(stored.scorer, Scope.from_tables(stored.tables, stored.vocabulary, stored.method), data)


def group_names(vocabulary: Vocabulary, codes: Array) -> pa.Array:
    """(c,) texts such as 'machine=A3, shift=night'. NULL where there are no factors."""
    group, example = rank(list(codes.T), len(codes))
    order = [(vocabulary.factors[at], vocabulary.levels[at], at) for at in vocabulary.factor_order]
    texts = [
        ", ".join(f"{factor}={shown_level(levels[row[at]])}" for factor, levels, at in order) or None
        for row in codes[example].tolist()
    ]
    return take(to_arrow(texts), group)
