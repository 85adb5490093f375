"""The five answers, each as the values that page.html shows."""

from datetime import date
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from fpduck.calls.explore import associations
from fpduck.calls.notes import FEWEST_BAGS, NO_GAIN, HeldOutAccuracy, bag_weights, cautions, is_balanced
from fpduck.calls.scoring import STATUSES, UNUSUAL, group_names
from fpduck.core.arrays import Array
from fpduck.learners import metrics
from fpduck.plot import charts, clouds
from fpduck.plot.clouds import Palette
from fpduck.plot.style import COLOURS, percent
from fpduck.reporting import pictures, wording
from fpduck.reporting.contrasts import Contrasts
from fpduck.reporting.faults import faults, originals, sentence
from fpduck.reporting.pictures import image
from fpduck.reporting.subsets import some_bags, with_features
from fpduck.reporting.trial import Trial
from fpduck.reporting.wording import bag_name, chance
from fpduck.stats.archetypoids import extreme_bags
from fpduck.stats.counts import pareto_kept
from fpduck.stats.spread import wilson

MOST_FEATURES = 10
MOST_BAGS = 6
EXTREMES, EXTREMES_AMONG = 3, 2000
Values = dict[str, Any]


def render(trial: Trial, inferred: frozenset[str], source: str | None, title: str | None) -> str:
    data, roles = trial.data, trial.reading.roles
    contrasts = Contrasts(data, trial.seed)
    strengths = contrasts.strengths()
    palette = Palette.by_size(str(roles.label), data.vocabulary.classes, np.bincount(data.label))
    # The two features whose levels differ most, in the user's order; any other difference breaks a tie.
    order, original = np.lexsort((-strengths.max(axis=1), -strengths[:, 0])), originals(data)
    best = list(dict.fromkeys(original[order].tolist()))[:2]
    shown = sorted(best, key=lambda at: roles.features.index(contrasts.features[at]))
    with pictures.page_style():
        answers = {
            "verdict": _verdict(trial, inferred),
            "factors": _factors(trial) | {"mixed": contrasts.mixed_factors()},
            "features": _features(contrasts, strengths),
            "apart": image(pictures.coming_apart(contrasts, shown, palette)) if shown else None,
            "classes": _classes(trial, contrasts),
            "doubts": _doubts(trial, shown, palette),
            "unusual": _unusual(trial),
            "extremes": _extremes(trial, palette, strengths),
            "faults": faults(trial.reading, original),
        }
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "counted": wording.counted, "quoted": wording.quoted}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    sizes = {"bags": data.bags, "rows": data.cell_sizes().sum(), "class_count": len(data.vocabulary.classes)}
    about = {
        "method": trial.choice.name,
        "folds": len(np.unique(trial.fold)),
        "today": date.today(),
        "notes": [sentence(note) for note in trial.notes],
    }
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return template.render(title=title, source=source, roles=roles, style=style, **sizes, **about, **answers)


def _confidence(trial: Trial) -> Array:
    """(b,) NaN where there is no verdict, or the method has no probabilities."""
    if trial.probability is None:
        return np.full(trial.data.bags, np.nan)
    return np.where(trial.prediction < 0, np.nan, metrics.probability_of(trial.prediction, trial.probability))


def _verdict(trial: Trial, inferred: frozenset[str]) -> Values:
    data, confidence = trial.data, _confidence(trial)
    figures = metrics.summary(data.label, trial.prediction, trial.probability)
    standing = HeldOutAccuracy.of(data.label, trial.prediction, is_balanced(trial.choice.options))
    accuracy, weight = standing.accuracy, bag_weights(data.label, standing.balanced)
    # Related bags are right or wrong together, so they count as fewer.
    unit = np.unique(data.cv_group, return_inverse=True)[1]
    departures = weight * (trial.right - accuracy)
    together, alone = (np.bincount(unit, departures) ** 2).sum(), departures @ departures
    low, high = wilson(accuracy, standing.bags * (alone / together if together > alone else 1))
    notes = cautions(data, standing, inferred)
    if any(note.startswith(NO_GAIN) for note in notes):
        answer = "no"
    elif data.bags < FEWEST_BAGS:
        answer = "few"
    else:
        answer = "yes" if 1 - accuracy <= min((1 - standing.baseline) / 2, 0.25) else "partly"
    stated = ~np.isnan(confidence)
    sure = confidence >= 0.9
    return figures | {
        "answer": answer,
        "standing": standing,
        "low": low,
        "high": high,
        "commonest": data.vocabulary.classes[np.bincount(data.label).argmax()],
        "sure": sure.sum(),
        "sure_right": trial.right[sure].mean() if sure.any() else None,
        "cautions": [sentence(note) for note in notes if not note.startswith(NO_GAIN)],
        "confusion": image(
            charts.confusion(
                data.vocabulary.classes, data.label, trial.prediction, {"": np.ones(data.bags, np.int64)}
            )
        ),
        "calibration": image(charts.calibration(confidence[stated], trial.right[stated]))
        if stated.any()
        else None,
    }


def _factors(trial: Trial) -> Values:
    data, (losses, bags) = trial.data, trial.losses()
    lines = associations(data, data.label[data.bag], data.vocabulary.factor_order)
    for line, at in zip(lines, data.vocabulary.factor_order):
        line["common"] = pareto_kept(np.bincount(data.codes[:, at], data.cell_sizes()), 0.9).sum()
        line["loss"] = loss = losses.get(line["factor"])
        line["worth"] = loss.share if loss and loss.is_clear else 0.0
    lines.sort(key=lambda line: (-line["worth"], -round(line["theils_u"], 9)))
    return {"lines": lines, "all": losses.get(None), "bags": bags}


def _strongest(strengths: Array) -> Array:
    return np.argsort(-strengths.max(axis=1).round(9), kind="stable")


def _features(contrasts: Contrasts, strengths: Array) -> Values:
    order = _strongest(strengths)
    lines = [(contrasts.features[at], strengths[at].tolist()) for at in order[:MOST_FEATURES]]
    telling = [contrasts.features[at] for at in order if strengths[at].any()]
    return {"lines": lines, "telling": telling, "largest": max(strengths.max(initial=0), 0.25)}


def _classes(trial: Trial, contrasts: Contrasts) -> list[Values]:
    label, names, lines = trial.data.label, trial.data.vocabulary.classes, []
    sizes = np.bincount(label)
    for k in charts.largest_classes(names, sizes):
        wrong = np.bincount(
            trial.prediction[(label == k) & ~trial.right & (trial.prediction >= 0)], minlength=1
        )
        traits = contrasts.traits(k, 3 if len(names) <= 12 else 2)
        lines.append(
            {
                "name": names[k],
                "bags": sizes[k],
                "found": trial.right[label == k].mean(),
                "taken_for": names[wrong.argmax()] if wrong.max() > 1 and len(names) > 2 else None,
                "taken": wrong.max(),
                "traits": [wording.describe(trait) for trait in traits],
            }
        )
    return lines


def _bag_line(trial: Trial, bag: int) -> Values:
    names = (*trial.data.vocabulary.classes, "no verdict")
    classes = {
        "label": trial.data.label[bag],
        "prediction": trial.prediction[bag],
        "runner_up": trial.runner_up[bag],
    }
    line = {"bag": bag_name(trial.data.key[bag].as_py()), **{role: names[k] for role, k in classes.items()}}
    for role, k in classes.items():
        line[f"{role}_chance"] = (
            "" if trial.probability is None or k < 0 else chance(trial.probability[bag, k])
        )
    return line


def _doubts(trial: Trial, shown: list[int], palette: Palette) -> Values:
    data, confidence = trial.data, _confidence(trial)
    missed = np.flatnonzero(~trial.right & (trial.prediction >= 0))
    found: Values = {"missed": len(missed), "close": [], "close_count": 0, "case": None}
    if trial.probability is not None:
        own = metrics.probability_of(data.label, trial.probability)
        missed = missed[np.argsort((own - confidence)[missed].round(9), kind="stable")]
        margin = confidence - metrics.probability_of(trial.runner_up, trial.probability)
        close = np.argsort(margin.round(9), kind="stable")[: int(np.sum(margin < 0.2))]
        found |= {"close": [_bag_line(trial, bag) for bag in close[:MOST_BAGS]], "close_count": len(close)}
    found["misses"] = [_bag_line(trial, bag) for bag in missed[:MOST_BAGS]]
    if len(missed) and trial.probability is not None:
        found["case"] = _case(trial, int(missed[0]), shown, palette)
    return found


def _case(trial: Trial, bag: int, shown: list[int], palette: Palette) -> Values:
    """One wrong verdict in pictures, with each class in the colour that it has elsewhere on the page."""
    line, reasons, why = _bag_line(trial, bag), trial.reasons(bag), None
    chosen, label, second = (int(k[bag]) for k in (trial.prediction, trial.data.label, trial.runner_up))
    palette = palette.only(list(dict.fromkeys([chosen, label, second])))
    if reasons:
        pair = [COLOURS[palette.coloured[k]] for k in (chosen, second)]
        why = image(charts.explanation(reasons, line["prediction"], line["runner_up"], pair))
    overlay = pictures.overlay(trial.data, bag, palette.only([chosen, label]), shown) if shown else None
    return line | {"reasons": why, "overlay": image(overlay) if overlay else None}


def _unusual(trial: Trial) -> Values:
    data, lines = trial.data, []
    flagged = (trial.status == UNUSUAL) | (trial.prediction < 0)
    order = np.lexsort((-trial.oddness.round(6), trial.p_value, ~flagged))
    for bag in order[(flagged | (trial.p_value <= 0.05))[order]][:MOST_BAGS]:
        cell, feature = trial.odd_cell[bag], trial.odd_feature[bag]
        odd = {
            "levels": group_names(data.vocabulary, data.codes[[cell]])[0].as_py() if cell >= 0 else None,
            "feature": data.vocabulary.features[feature] if feature >= 0 else None,
            "status": STATUSES[trial.status[bag]].replace("_", " "),
        }
        lines.append(_bag_line(trial, bag) | odd)
    return {
        "lines": lines,
        "flagged": np.sum(trial.status == UNUSUAL),
        "withheld": np.sum(trial.prediction < 0),
    }


def _extremes(trial: Trial, palette: Palette, strengths: Array) -> Values | None:
    data = some_bags(trial.data, EXTREMES_AMONG, 200 * EXTREMES_AMONG, trial.seed)
    if narrowed := len(strengths) > MOST_FEATURES:  # no three bags span dozens of directions
        data = with_features(data, np.sort(_strongest(strengths)[:EXTREMES]))
    if data.bags < 4 * EXTREMES or not data.measured().any():
        return None
    found = extreme_bags(data, EXTREMES)
    if (total := (found.objects.points**2).sum()) == 0:
        return None
    classes = data.vocabulary.classes
    corners = [f"{bag_name(data.key[at].as_py())} ({classes[data.label[at]]})" for at in found.index]
    picture = image(clouds.blends(found.weights, corners, data.label, palette))
    return {
        "picture": picture,
        "features": data.vocabulary.features if narrowed else (),
        "bags": data.bags,
        "explained": max(1 - found.residuals.sum() / total, 0),
    }
