"""What fpduck assumes of DuckDB, beyond its documentation. tests/test_assumptions.py tries each point.

pyproject.toml pins DuckDB's minor version. To move the pin, run that file first.

Binding
1. `query(f(…))` calls a Python function while the statement is bound, and so does the key of
   `struct_extract`. The sides of a join are bound from left to right.
2. A prepared statement that reads a variable is bound anew each time that it runs.
3. A statement that is only bound has the query id ONLY_BINDING.
4. In a stored view, a macro is looked up in the view's own database.
5. IMPORT DATABASE makes macros before views, and binds views, in the order of their names, before it loads
   any row or commits. `json_serialize_plan` binds a query as the caller would, and returns its error.

Running
6. In a correlated subquery, whatever holds a volatile function runs once for each outer row. Only error()
   is exempt, outside aggregates. So fpduck's functions are not declared volatile, and rely on this:
   - no filter is moved below an expression that holds error(), which would evaluate it twice;
   - a function is not called ahead of time if an argument is `unfolded`;
   - a function gets every row, even of constants, if an argument is `row_by_row`.
7. A Python function is never told of an interrupt, but a recursive CTE stops at its next step. Ctrl-C
   does not stop it (see `engine.ctrl_c`).
8. An unnest keeps the order of a sorted subquery, and a filter on its other columns applies before it.

Values and words
9. `hash` is one-to-one on the types in HASHED_EXACTLY, and on texts of up to HASHED_BYTES.
10. Errors are worded as the constants below say.
11. `json_serialize_sql` gives the keys that the server's guard looks for.
"""

import re

ONLY_BINDING = str(2**64 - 1)

HASHED_EXACTLY = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|BOOLEAN|FLOAT|DOUBLE|ENUM\(.*"
    r"|DATE|TIMESTAMP(_S|_MS|_NS| WITH TIME ZONE)?",
    re.S,
)
HASHED_BYTES = 8  # one word

CTRL_C = "Query interrupted"  # of a RuntimeError
CTRL_C_IN_A_FUNCTION = "Python exception occurred while executing the UDF: KeyboardInterrupt"
FILE_IS_LOCKED = "Conflicting lock"
PYTHON_FAULT = "Python exception occurred"
MISSING_MACRO = re.compile(r"name (__)?fp_\w+ does not exist")


def unfolded(number: int) -> str:
    """The number, as a relation of one row, which the optimizer takes for no constant."""
    return f"(SELECT unnest([{number}::BIGINT]))"


def row_by_row(number: str) -> str:
    """The same number, in a vector that is never a constant one. It must come from a Python function."""
    return f"coalesce({number}, 0)"
