"""The page's sections, each as the values that page.html shows."""

from datetime import date
from importlib.resources import files
from inspect import getmembers, isfunction
from itertools import chain
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection as Connection
from jinja2 import Environment, StrictUndefined

from fpduck.calls.notes import NO_GAIN, WORSE_FORWARD, HeldOutAccuracy, cautions
from fpduck.calls.scoring import UNUSUAL
from fpduck.cells.data import Rows
from fpduck.core.arrays import Array
from fpduck.learners import metrics
from fpduck.methods.holdout import NOT_TRIED
from fpduck.plot import charts, clouds, curves
from fpduck.plot.clouds import Palette, Viewpoint
from fpduck.plot.style import COLOURS
from fpduck.reporting import over_time, wording
from fpduck.reporting.drivers import Drivers
from fpduck.reporting.faults import faults, originals
from fpduck.reporting.figures import MISS_COSTS, THRESHOLDS, Ranking, figures, worse_forward
from fpduck.reporting.pictures import Image, image, page_style
from fpduck.reporting.validation import Validation
from fpduck.reporting.wording import bag_name, chance

# How much a reader will take in.
MOST_DRIVERS = MOST_BAGS = 6
MOST_TRACES = 3
FEW_CLASSES = 6
SURE = 0.9  # as the page words it
Values = dict[str, Any]


def render(con: Connection, validation: Validation, source: str | None, title: str | None) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters |= dict(getmembers(wording, isfunction))
    template, style = (
        files(__package__).joinpath(f"page.{end}").read_text("utf-8") for end in ("html", "css")
    )
    with page_style():
        values = Page(con, validation).values()
    return environment.from_string(template).render(title=title, source=source, style=style, **values)


class Page:
    def __init__(self, con: Connection, validation: Validation) -> None:
        self.con, self.validation, self.task, self.data = con, validation, validation.task, validation.data
        self.roles, self.classes = self.task.reading.roles, self.data.vocabulary.classes
        self.tested, self.found = validation.tested, validation.found
        self.figures = figures(validation, self.tested)
        self.answer = self.figures["skill"].answer(len(self.tested))
        is_ranked = self.task.positive is not None and self.task.positive in self.data.label[self.tested]
        self.ranking = Ranking(con, validation, self.tested) if is_ranked else None
        self.drivers, (self.group, self.palette) = Drivers(validation), self._groups()
        self.effects = self._effects() if self.answer in ("yes", "partly") or self.is_ranked_well else {}
        strongest = sorted(chain(*self.effects.values()), key=lambda at: (not at["split"], -at["importance"]))
        self.strongest, names = strongest, self.data.vocabulary.features
        order = [names.index(line["feature"]) for line in strongest if line["feature"] in names]
        order += map(names.index, self.roles.features)
        self.features = list(dict.fromkeys(originals(self.data)[order]))  # to draw, without copies

    @property
    def is_ranked_well(self) -> bool:
        """A rare class may be ranked usefully by a model whose probabilities are off."""
        ranking = self.ranking
        return bool(self.task.is_rare and ranking and ranking.top(ranking.shares()[0])["is_clear"])

    def _effects(self) -> dict[str | None, list[Values]]:
        """By class. Of two classes, one's are the other's with the sign turned."""
        label, positive = self.data.label, self.task.positive
        if self.data.target is not None:
            return {None: self.drivers.of(-1, MOST_DRIVERS)}
        if positive is not None or len(self.classes) == 2:
            code = int(np.mean(label) <= 0.5) if positive is None else positive
            return {self.classes[code]: self.drivers.of(code, MOST_DRIVERS)}
        codes = charts.largest_classes(self.classes, np.bincount(label))
        return {
            self.classes[code]: self.drivers.of(code, 2 if len(codes) <= FEW_CLASSES else 1) for code in codes
        }

    def values(self) -> Values:
        task, data = self.task, self.data
        return {
            "task": task,
            "roles": self.roles,
            "bags": data.bags,
            "rows": data.cell_sizes().sum(),
            "class_count": len(self.classes),
            "positive": None if task.positive is None else self.classes[task.positive],
            "time_unit": "day" if task.has_dates else f"unit of {self.roles.time}",
            "folds": len(self.validation.folds),
            "today": date.today(),
            "figures": self.figures,
            "verdict": self._verdict(),
            "alarms": self._alarms(self.ranking) if self.ranking else None,
            "time": self._time() if task.is_backtest else None,
            "drivers": self._drivers() if self.effects else None,
            "traces": self._traces() if data.series else None,
            "classes": self._classes() if self.classes else [],
            "few_classes": FEW_CLASSES,
            "misses": self._misses(),
            "unusual": self._unusual(),
            "faults": faults(task.reading),
        }

    def _groups(self) -> tuple[Array, Palette]:
        """The bags' colours: their classes, or the thirds of a number."""
        data, group, names = self.data, self.data.label, list(self.classes)
        if data.target is not None:
            low, high = np.quantile(data.target, [1 / 3, 2 / 3], method="nearest")
            if high == low:  # as where most values are at a cap, or are 0
                low, high = np.quantile(np.unique(data.target), [1 / 3, 2 / 3])
            shown = wording.like(low, high - low), wording.like(high, high - low)
            low, high = (float(text.replace(",", "")) for text in shown)
            group = 1 * (data.target > low) + (data.target >= high)
            names = [f"up to {shown[0]}", "in between", f"{shown[1]} or more"]
            return group, Palette.of(str(self.roles.target), names, np.unique(group).tolist())
        sizes = np.bincount(group)
        if self.task.positive is not None:
            sizes[self.task.positive] = data.bags  # so that it gets a colour
        return group, Palette.by_size(str(self.roles.label), names, sizes)

    def _verdict(self) -> Values:
        task, data, fit, found = self.task, self.data, self.validation.whole, self.found.take(self.tested)
        held_out: Array | None = np.where(task.splits.fold >= 0, self.found.prediction, NOT_TRIED)
        skill = self.figures["skill"].value
        # A column alone is measured on all bags. Against a backtest, any strong one would look like a leak.
        if task.is_backtest:
            held_out, skill = self.validation.as_fitted()
        accuracy = None
        if self.classes and held_out is not None and (held_out != NOT_TRIED).any():
            accuracy = HeldOutAccuracy.of(data.label, held_out, task.is_balanced)
        notes = [*fit.notes, *cautions(data, accuracy, task.inferred, skill)]
        notes += [*self.found.notes, *task.splits.notes]
        verdict = {
            "answer": self.answer,
            "worse": worse_forward(self.validation, self.figures["skill"]),
            "cv_skill": fit.figures.get("cv_skill"),
            "forward_skill": fit.figures.get("forward_skill"),
            "cautions": [note for note in notes if not note.startswith((*NO_GAIN, WORSE_FORWARD))],
        }
        given = found.prediction >= 0
        if data.target is not None:
            assert found.value is not None and found.low is not None and found.high is not None
            numbers = np.column_stack([data.target[self.tested], found.value, found.low, found.high])[given]
            drawn = given.any() and curves.predictions(numbers, str(self.roles.target), task.coverage)
            return verdict | {"predictions": image(drawn) if drawn else None}
        label = data.label[self.tested]
        verdict |= {"commonest": self.classes[np.bincount(label).argmax()], "sure": 0, "calibration": None}
        if task.is_rare and self.ranking:
            return verdict
        if found.probability is not None and given.any():
            stated = metrics.probability_of(found.prediction, found.probability)[given]
            right = (found.prediction == label)[given]
            verdict |= {"sure": np.sum(stated >= SURE), "sure_right": np.sum(right[stated >= SURE])}
            verdict["calibration"] = image(charts.calibration(stated, right))
        every = {"": np.ones(len(label), np.int64)}
        return verdict | {"confusion": image(charts.confusion(self.classes, label, found.prediction, every))}

    def _alarms(self, ranking: Ranking) -> Values:
        tops = [ranking.top(share) for share in ranking.shares()]
        miss_costs = [self.task.miss_cost] if self.task.miss_cost else MISS_COSTS
        costs = {miss_cost: ranking.costs(miss_cost)[:-1] for miss_cost in miss_costs}
        inspected, found = ranking.alarms / ranking.bags, ranking.caught / ranking.positives
        return {
            "ranking": ranking,
            "tops": tops,
            "cheapest": [ranking.cheapest(miss_cost) for miss_cost in miss_costs],
            "gains": image(curves.gains(inspected, found, (tops[0]["share"], tops[0]["recall"]))),
            "costs": image(curves.costs(THRESHOLDS[:-1], costs)),
        }

    def _time(self) -> Values:
        task, moments, periods = self.task, self.data.as_of(), []
        assert moments is not None
        for fold in self.validation.folds:
            bags = np.flatnonzero(task.splits.fold == fold)
            ends = (over_time.moment_text(task, end) for end in (moments[bags].min(), moments[bags].max()))
            periods.append(figures(self.validation, bags) | {"ends": list(dict.fromkeys(ends))})
            if self.ranking:
                ranking = Ranking(self.con, self.validation, bags)
                periods[-1] |= {"positives": ranking.positives, "top": ranking.top(self.ranking.shares()[0])}
        drift = over_time.drift(task, self.data)
        for line in drift:
            line["since"] = over_time.moment_text(task, line["since"]) if np.isfinite(line["since"]) else None
        return {"periods": periods, "drift": drift}

    def _drivers(self) -> Values:
        named = [
            line["feature"] for line in self.strongest if line["split"] or not self.strongest[0]["split"]
        ]
        return {
            "lines": {name: own for name, own in self.effects.items() if own},
            "strongest": list(dict.fromkeys(filter(None, named)))[:3],
            "largest": max((abs(line["effect"]) for line in self.strongest), default=0) or 1,
            "scatter": self._scatter() if self.features and not self.data.series else None,
        }

    def _scatter(self) -> Image:
        """Bags' means in the two strongest features: over all their rows, and under like conditions."""
        data, shown = self.data, self.features[:2]
        panels = {"All rows": np.ones(len(data.bag), bool)}
        panels |= {f"Only {c.name}": c.cells for c in map(self.drivers.conditions, shown) if c.name}
        means = [[self.drivers.bag_summary(at, "mean", cells) for at in shown] for cells in panels.values()]
        points, panel = np.hstack(means).T, np.repeat(np.arange(len(panels)), data.bags)
        names = tuple(data.vocabulary.features[at] for at in shown)
        figure = clouds.groups(
            Rows(np.arange(len(points)), points, np.ones(len(points))),
            np.tile(self.group, len(panels)),
            [(name, panel == at) for at, name in enumerate(panels)],
            self.palette,
            Viewpoint("features", names, tuple(range(len(shown)))),
            seed=0,
        )
        figure.set_figwidth(max(figure.get_figwidth(), 4.2 * min(len(panels), 2)))
        return image(figure)

    def _traces(self) -> Image | None:
        place = self.palette.places(self.group)
        panels: list[tuple[str, str | None, dict[int, Array]]] = []
        for feature in self.features[: 2 * MOST_TRACES]:
            rows = self.drivers.conditions(feature)
            found = over_time.traces(self.data, feature, rows.cells, place)
            if len(panels) < MOST_TRACES and any(np.ptp(trace[2]) for trace in found.values()):
                panels.append((self.data.vocabulary.features[feature], rows.name, found))
        unit = "days" if self.task.has_dates else self.roles.time
        return image(curves.traces(panels, f"{unit}, from the bag’s end", self.palette)) if panels else None

    def _classes(self) -> list[Values]:
        label, prediction, lines = self.data.label[self.tested], self.found.prediction[self.tested], []
        for k in charts.largest_classes(self.classes, np.bincount(label, minlength=len(self.classes))):
            if len(own := prediction[label == k]):
                wrong = np.bincount(own[(own != k) & (own >= 0)], minlength=1)
                mistake = {"taken_for": self.classes[wrong.argmax()], "taken": wrong.max()}
                lines.append(
                    {"name": self.classes[k], "bags": len(own), "found": np.mean(own == k), **mistake}
                )
        return lines

    def _bag(self, bag: int) -> Values:
        data, found = self.data, self.found
        line: Values = {"bag": bag_name(data.key[bag].as_py())}
        if data.target is not None:
            numbers = {"truth": data.target, **found.arrays()}
            return line | {name: wording.like(own[bag], self.figures["mae"]) for name, own in numbers.items()}
        truth, prediction = data.label[bag], found.prediction[bag]
        if self.task.is_rare and self.ranking:
            prediction = self.task.positive
        line |= {"truth": self.classes[truth], "prediction": self.classes[prediction], "chance": None}
        if found.probability is not None:
            line["chance"] = chance(found.probability[bag, prediction])
        return line

    def _misses(self) -> Values:
        """The largest errors, or the surest of the wrong verdicts. For a rare class, of the false alarms."""
        data, found, bags = self.data, self.found, self.tested[self.found.prediction[self.tested] >= 0]
        if data.target is not None:
            assert found.value is not None
            size = np.abs(found.value - data.target)[bags] / data.target.std()
        elif self.task.is_rare and self.ranking:
            assert found.probability is not None
            bags = bags[data.label[bags] != self.task.positive]
            size = found.probability[bags, self.task.positive]
        else:
            bags = bags[found.prediction[bags] != data.label[bags]]
            size = np.zeros(len(bags))
            if found.probability is not None:
                size = (
                    found.probability[bags, found.prediction[bags]]
                    - found.probability[bags, data.label[bags]]
                )
        bags = bags[np.argsort(-size.round(9), kind="stable")]
        # Overlapping windows of one machine would fill the list.
        worst = bags[np.sort(np.unique(data.cv_group[bags], return_index=True)[1])[:MOST_BAGS]]
        reasons = self._reasons(int(worst[0])) if len(worst) else None
        return {"count": len(bags), "lines": [self._bag(bag) for bag in worst], "reasons": reasons}

    def _reasons(self, bag: int) -> Image | None:
        if not (reasons := self.validation.reasons(bag)):
            return None
        if self.roles.target:
            return image(charts.contributions(reasons, self.roles.target))
        pair = [int(self.found.prediction[bag]), int(self.validation.runner_up[bag])]
        colours = [COLOURS[self.palette.only(pair).coloured[k]] for k in pair]
        return image(charts.explanation(reasons, self.classes[pair[0]], self.classes[pair[1]], colours))

    def _unusual(self) -> Values:
        lines = [line for line in self.validation.anomalies if line["p_value"] <= 0.05 or line["flagged"]]
        lines.sort(key=lambda line: (not line["flagged"], -line["score"], line["bag"]))
        first = np.unique(self.data.cv_group[[line["bag"] for line in lines]], return_index=True)[1]
        shown = [lines[at] | {"of": self._bag(lines[at]["bag"])} for at in np.sort(first)[:MOST_BAGS]]
        return {"lines": shown, "flagged": np.sum(self.validation.status == UNUSUAL)}
