"""The SQL that gives a connection its calls: the files in `sql/`, and a macro for each declaration."""

from fpduck.calls import CALLS, Argument, Call
from fpduck.core.errors import PREFIX
from fpduck.core.sql import literal, quote, sql_file
from fpduck.files.paths import ENDINGS

FILES = ("algebra.sql", "windows.sql", "thresholds.sql", "fleet.sql", "calls.sql")
# People try these in SQL. Each takes the arguments that they would try, so that the refusal is reached.
NOT_IN_SQL = {
    "report": "source, bag, label, target, time, factors, features, ignore, split_by, title, out",
    "publish": "path, include",
    "serve": "host, port, password",
}
# The small macros from which users can build their own. Those that start with FROM give tables.
PARTS = {
    "FROM fp_present(source)": "The rows that have at least one copy, as they are.",
    "FROM fp_counted(source)": "The same rows, each with its `multiplicity`.",
    "fp_copies(multiplicity)": "How many copies a value of `multiplicity` stands for.",
    "fp_name_list(names)": "One name or several, as a list.",
    "fp_spelt(names)": "One name or several, as quoted SQL text.",
    "fp_fingerprint(rows, multiplicities)": "The `count`, `mean`, `covariance` and `axes` of a list of rows, "
    "such as `list([x1, x2])`. The multiplicities are optional.",
    "fp_mahalanobis(row, fingerprint)": "The row's Mahalanobis distance from that fingerprint's mean.",
    "fp_alignment(a, b, n_pcs)": "The mean absolute cosine between two fingerprints' first `n_pcs` axes.",
}


def macros_sql() -> str:
    statements = [*map(sql_file, FILES), sql_file("files.sql").replace("{endings}", ENDINGS)]
    statements += [_macro(call) for call in CALLS.values() if call.planner]
    statements += [_comment(call.name, _help(call)) for call in CALLS.values()]
    for shown, meaning in PARTS.items():
        macro = shown.split("(")[0].replace("FROM", "TABLE")
        statements.append(f"COMMENT ON MACRO {macro} IS {literal(f'{shown}: {meaning}')};")
    for name, arguments in NOT_IN_SQL.items():
        advice = f"fp_{name} is no SQL call. Run fpduck {name} in a shell, or fpduck.{name}() in Python."
        parameters = ", ".join(f"{quote(argument)} := NULL" for argument in arguments.split(", "))
        # DuckDB tries a new macro's body, unless that depends on a parameter.
        refusal = f"error({literal(PREFIX + advice)} || left(typeof({arguments.split(',')[0]}), 0))"
        statements += [_create(name, parameters, refusal), _comment(name, advice)]
    return "\n".join(statements)


def usage(call: Call) -> str:
    """Such as `CALL fp_fit(model, source, bag := …, …)`."""
    required = [argument for argument in call.arguments.values() if argument.is_required]
    shown = [argument.name + " := …" * argument.is_keyword for argument in required]
    shown += ["…"] * (len(required) < len(call.arguments))
    return f"{'CALL' if call.writes else 'FROM'} fp_{call.name}({', '.join(shown)})"


def shown_default(argument: Argument, pattern: str) -> str:
    """The default as SQL spells it, put into the pattern; or nothing, if there is none."""
    if (default := argument.default) is None:
        return ""
    return pattern.format(str(default).lower() if isinstance(default, bool | float) else literal(default))


def _macro(call: Call) -> str:
    """It hands its arguments to Python, which supplies the defaults and refuses a missing one in words."""
    parameters = ", ".join(
        quote(name) + " := NULL" * (argument.is_keyword or not argument.is_required)
        for name, argument in call.arguments.items()
    )
    fields = ", ".join(f"{literal(name)}: {quote(name)}" for name in call.arguments)
    return _create(
        call.name, parameters, f"__fp_sql({literal(call.name)}, {f'{{{fields}}}' if fields else 'NULL'})"
    )


def _create(name: str, parameters: str, query: str) -> str:
    return f"CREATE OR REPLACE TEMP MACRO fp_{name}({parameters}) AS TABLE FROM query({query});"


def _comment(name: str, text: str) -> str:
    return f"COMMENT ON MACRO TABLE fp_{name} IS {literal(text)};"


def _help(call: Call) -> str:
    arguments = [
        f"  {name}{shown_default(argument, ' := {}')}: {argument.help}"
        for name, argument in call.arguments.items()
    ]
    result = f"One row per {call.rows}: {', '.join(call.columns)}."
    return "\n".join([call.summary, usage(call), *arguments, result, f"Example: {call.example}"])
