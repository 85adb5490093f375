"""The default rule against five peers on the same folds. Prints the tables of docs/accuracy.md.

    python -m benchmarks.accuracy --cache FOLDER --held-out

The sets and the peers' verdicts are kept in the cache, so a second run times and scores only the rule.
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
from threadpoolctl import threadpool_limits

import fpduck
from benchmarks.accuracy_held_out import HELD_OUT
from benchmarks.accuracy_sets import CORE, SPLITS, TOYS, with_splits
from benchmarks.accuracy_simulated import SIMULATED
from benchmarks.accuracy_tables import Result, Run, tables
from benchmarks.accuracy_tuning import TUNING
from fpduck.api import read
from fpduck.calls.training import choose
from fpduck.calls.validate import as_learner, narrowed
from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.methods.baselines import PEERS, baseline_named
from fpduck.methods.out_of_fold import Learner, out_of_fold

GROUPS = {"core": CORE, "tuning": TUNING, "held_out": HELD_OUT, "toys": TOYS, "simulated": SIMULATED}


@dataclass
class CachedSet:
    """A set as files: `data.parquet` with a column of folds per split, `task.json`, and the peers' runs."""

    group: str
    name: str
    cache: Path

    @cached_property
    def folder(self) -> Path:
        folder = self.cache / self.group / self.name
        if not (folder / "task.json").exists():
            bags = GROUPS[self.group][self.name]()
            folder.mkdir(parents=True, exist_ok=True)
            with_splits(bags).to_parquet(folder / "data.parquet", index=False)
            task = {"factors": bags.factors, "features": bags.features, "test_folds": bags.test_folds}
            (folder / "task.json").write_text(json.dumps(task))
        return folder

    @cached_property
    def task(self) -> dict:
        return json.loads((self.folder / "task.json").read_text())

    @cached_property
    def cells(self) -> Data:
        return self._read("cells")

    @cached_property
    def rows(self) -> Data:
        return narrowed(self._read("rows"), "rows")

    def _read(self, needs: str) -> Data:
        roles = {role: self.task[role] for role in ("factors", "features")}
        with fpduck.connect() as con:
            path = str(self.folder / "data.parquet")
            return read(con, path, bag="bag", label="label", split_by="unit", needs=needs, **roles)

    def folds(self, data: Data, split: int) -> Array:
        pairs = duckdb.read_parquet(str(self.folder / "data.parquet")).select(f"bag, fold_{split}").distinct()
        fold = dict(pairs.fetchall())
        return np.array([fold[key] for key in data.key.to_pylist()])

    def run(self, learner: Learner, data: Data, split: int) -> Run:
        fold, tested = self.folds(data, split), self.task["test_folds"]
        start = time.process_time()
        verdicts = out_of_fold(learner, data, fold, tested, self.name)
        seconds = (time.process_time() - start) / len(tested)
        held = np.isin(fold, tested)
        return Run(data.label[held], verdicts.prediction[held], verdicts.probability[held], seconds)

    def rule(self, split: int) -> Run:
        return self.run(as_learner(choose("evidence", None)), self.cells, split)

    def peer_file(self, peer: str, split: int) -> Path:
        return self.folder / f"{peer}.{split}.npz"

    def peer(self, peer: str, split: int) -> Run:
        path = self.peer_file(peer, split)
        if not path.exists():
            # Renamed when whole, so that an interrupted run leaves no half file.
            np.savez(path.with_name("part.npz"), **vars(self.run(baseline_named(peer), self.rows, split)))
            path.with_name("part.npz").rename(path)
        return Run(**np.load(path))

    def result(self, splits: range, *, cached_only: bool) -> Result:
        cached = [peer for peer in PEERS if all(self.peer_file(peer, split).exists() for split in splits)]
        peers = {
            peer: [self.peer(peer, split) for split in splits] for peer in (cached if cached_only else PEERS)
        }
        if len(peers) < len(PEERS):
            print(f"{self.name}: only {len(peers)} of {len(PEERS)} peers are cached", file=sys.stderr)
        return Result(self.group, self.name, self.cells.bags, [self.rule(split) for split in splits], peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"sets, or groups ({', '.join(GROUPS)}); default: all")
    parser.add_argument("--cache", type=Path, required=True, help="folder for the sets and the peers' runs")
    parser.add_argument("--splits", type=int, choices=range(1, SPLITS + 1), default=SPLITS)
    parser.add_argument("--held-out", action="store_true", help="include the sets that no tuning may see")
    parser.add_argument("--cached-only", action="store_true", help="leave out peers that have not run yet")
    given = parser.parse_args()
    offered = [
        CachedSet(group, name, given.cache)
        for group, builders in GROUPS.items()
        for name in builders
        if given.held_out or group != "held_out"
    ]
    if unknown := set(given.names) - {word for bags in offered for word in (bags.group, bags.name)}:
        parser.error(f"no such set or group (held-out ones need --held-out): {', '.join(sorted(unknown))}")
    chosen = [bags for bags in offered if not given.names or {bags.group, bags.name} & set(given.names)]
    with threadpool_limits(1):
        results = [bags.result(range(given.splits), cached_only=given.cached_only) for bags in chosen]
    print(tables(results))


if __name__ == "__main__":
    main()
