"""The arguments and result columns that several calls share, each described once."""

ARGUMENTS = {
    "con": "A DuckDB connection.",
    "model": "The model's name.",
    "source": "The name of a table, view or CTE, or a file's path. From Python, also a relation or a frame.",
    "bag": "The column, or list of columns, that says which thing a row is of.",
    "label": "The column that holds each bag's class.",
    "target": "In place of `label`: the column that holds each bag's number.",
    "time": "The date, timestamp or number that orders a bag's rows. Inferred if `features` is.",
    "factors": "Categorical columns: the conditions under which a row was measured. Inferred if not given.",
    "features": "Numeric columns: the readings. Inferred if not given.",
    "ignore": "Columns that inference must leave out.",
    "split_by": "A column, such as the machine, whose bags are related and so must stay in one fold.",
    "method": "'evidence', 'paper', 'forest', 'fpm', 'ifpm' or 'pareto'.",
    "options": "A struct of the method's own options, and of `keep_versions` and `exact_levels`.",
    "gap": "The least time between training bags and judged ones: an interval, or a number if `time` is "
    "one. Make it at least as long as the label looks ahead.",
    "positive": "The class that matters, such as failure.",
    "coverage": "The share of true values that should lie between `low` and `high`.",
    "promote": "Whether the new version becomes the current one. If false, `fp_promote` can judge it first.",
    "version": "A version of the model, in place of the current one.",
    "keep": "Columns of the source to show beside the key. Each must be constant within a bag.",
    "folds": "How many folds. They split bags, never rows.",
    "fold": "A column that gives each bag's fold, in place of `folds`. Bags with NULL there only train.",
    "seed": "Another number gives another random choice.",
}

KEY = "(bag)"  # in brackets: it stands for columns that have the user's names
KEPT = "(keep)"

COLUMNS = {
    KEY: "The bag's key, in its own names and types.",
    KEPT: "The columns named in `keep`.",
    "model": "The model's name.",
    "model_version": "The model's version.",
    "method": "The method's name.",
    "bags": "How many bags.",
    "rows": "How many rows.",
    "classes": "How many classes.",
    "class": "A class, in the label's type.",
    "label": "The bag's true class.",
    "target": "The bag's true number.",
    "prediction": "The likeliest class, or the predicted number. NULL if the verdict is withheld.",
    "probability": "Of the predicted class. NULL for a method that has none.",
    "positive_probability": "Of the class `positive`, if given; also where the verdict is withheld.",
    "low": "With a target: the lower end of the prediction interval.",
    "high": "With a target: its upper end.",
    "status": "'ok', 'missing_features', 'unknown_levels', 'unusual' or 'unclassified'.",
    "levels": "The conditions, such as 'machine=A3, shift=night'.",
    "feature": "A feature's name.",
    "factor": "A factor's name.",
    "factors": "The factors used.",
    "features": "The features used.",
    "notes": "What was left out, and what to beware of. Read it.",
    "multiplicity": "How many copies the row stands for.",
}
