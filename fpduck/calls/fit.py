"""fp_fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fpduck.calls.notes import WORSE_FORWARD, HeldOutAccuracy, cautions, is_balanced
from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.scope import Scope
from fpduck.calls.splits import asked_gap, gap_length, with_gap
from fpduck.calls.training import Choice, check_trainable, choose, training_scan
from fpduck.cells.combine import digests
from fpduck.methods.holdout import NOT_TRIED
from fpduck.methods.protocol import Fit, Updater
from fpduck.schema.reading import Reading
from fpduck.store.data_tables import describing_tables, training_tables
from fpduck.store.record import SUMMARY, Record, as_columns
from fpduck.store.stored import sealed


def fit(request: Request) -> Plan:
    model, promote = request.text("model"), request.flag("promote")
    choice = choose(request.arguments["method"], request.arguments["options"])
    scan = training_scan(request, choice)
    gap = asked_gap(request)
    request.store.require_writable()
    label_type = scan.type_of(scan.roles.label) if scan.roles.label else "VARCHAR"

    def run(reading: Reading) -> Result:
        settled = with_gap(choice, gap_length(gap, request, reading))
        record, tables = fitted(model, settled, reading, label_type, scan.inferred)
        return as_columns([request.store.save(record, tables, choice.keep, promote=promote)], SUMMARY)

    return Plan(SUMMARY, run, scan)


def fitted(
    model: str, choice: Choice, reading: Reading, label_type: str, inferred: frozenset[str] = frozenset()
) -> tuple[Record, Mapping[str, pa.Table]]:
    """A model's record and tables, ready to store."""
    check_trainable(reading)
    data, method = reading.data, choice.method
    result = method.fit(data, choice.options)
    own = describing_tables(data, digests(data) if isinstance(method, Updater) else None)
    own |= Scope.of(data, method).to_tables(data.vocabulary)
    tables = {**result.tables, **own, **(training_tables(data) if method.keeps_data else {})}
    figures = summarise(reading, result, inferred, is_balanced(choice.options))
    summary = {"model": model, "method": choice.name, "uses_time": result.uses_time, **figures}
    roles = replace(reading.roles, keep=())
    return sealed(summary, roles, label_type, choice.options, tables), tables


def summarise(reading: Reading, result: Fit, inferred: frozenset[str], balanced: bool) -> Record:
    data, roles = reading.data, reading.roles
    figures: Record = {name: float(value) for name, value in result.figures.items() if np.isfinite(value)}
    notes, accuracy = [*reading.notes, *result.notes], None
    if data.target is not None:
        figures["baseline_rmse"] = float(data.target.std())
    elif roles.label is not None:
        figures["majority_accuracy"] = float(np.bincount(data.label).max() / data.bags)
        if result.held_out is not None and (tried := result.held_out != NOT_TRIED).any():
            figures["cv_accuracy"] = float(np.mean(result.held_out[tried] == data.label[tried]))
            accuracy = HeldOutAccuracy.of(data.label, result.held_out, balanced)
    if roles.outcome is not None:
        notes += cautions(data, accuracy, inferred, figures.get("cv_skill"))
    notes.sort(key=lambda note: not note.startswith(WORSE_FORWARD))
    return {
        "bags": data.bags,
        "rows": int(data.cell_sizes().sum()),
        "classes": len(data.vocabulary.classes),
        "target": roles.target,
        "time": roles.time,
        "split_by": roles.split_by,
        "factors": ", ".join(roles.factors),
        "features": ", ".join(roles.features),
        "ignored": ", ".join(roles.ignored),
        "missing_values": data.missing_values(),
        **figures,
        "notes": "; ".join(notes),
    }
