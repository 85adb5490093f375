"""One pass over one source: checks the rows as they come, and hands them to the collector."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fpduck.cells.chunks import Layout
from fpduck.cells.stream import Collector
from fpduck.core import progress
from fpduck.core.arrays import Array, to_numpy
from fpduck.core.errors import InputError
from fpduck.schema import inference
from fpduck.schema.reading import Keys, Reading, assemble
from fpduck.schema.roles import Scan, check_factor_count


class Intake:
    def __init__(self, scan: Scan, sample: Mapping[str, pa.Array] | None = None) -> None:
        self.scan = scan
        self.dropped = self._ruled_out(sample or {}, firmly=False)
        if len(scan.roles.factors) - len(self.dropped) > scan.max_factors:  # not worth a pass, to be refused
            check_factor_count(
                scan.roles.without(self._ruled_out(sample or {}, firmly=True)), scan.max_factors
            )
        self._whole_numbers = inference.WholeNumbers(scan)
        self._extra = ["weight"] * bool(scan.multiplicity) + ["time"] * bool(scan.roles.time)
        self._progress = progress.bar("reading", unit="rows")
        layout = Layout(len(scan.features), len(self._extra))
        self.collector = Collector(layout, scan.needs, self._see)

    def feed(self, chunk: pa.StructArray) -> Array | None:
        """Takes what `row_sql` makes. Returns what `Collector.add` does: the first rows with their keys."""
        extra = {name: to_numpy(chunk.field(name)) for name in self._extra}
        if "weight" in extra:
            self._check_multiplicities(extra["weight"])
        return self.collector.add(chunk, extra)

    def finish(self, slot: Array, texts: Mapping[str, pa.Array]) -> Reading:
        """Given each slot's keys as text."""
        rows = self.collector.close()
        self._progress.close()
        reading = assemble(self.scan, Keys(texts, slot, rows[slot]), self.collector, self.dropped)
        self._whole_numbers.refuse_codes(reading.roles, reading.data)
        return reading

    def _ruled_out(self, sample: Mapping[str, pa.Array], firmly: bool) -> tuple[str, ...]:
        """The inferred factors that are none. `firmly` takes the sample for the whole source."""
        return tuple(
            name
            for name, texts in sample.items()
            if inference.is_no_condition(self.scan, name, texts, np.ones(len(texts)), whole_source=firmly)
        )

    def _see(self, x: Array) -> None:
        self._whole_numbers.see(x)
        self._progress.update(len(x))

    def _check_multiplicities(self, weight: Array) -> None:
        if len(odd := weight[~np.isfinite(weight) | (weight < 0) | (weight != np.rint(weight))]):
            raise InputError(
                f'"{self.scan.multiplicity}" counts copies of a row, so it must be a whole number from 0 up, '
                f"but one is {odd[0]:g}. Correct it, or rename the column."
            )
