-- What every call's macro does: it hands its arguments to Python, which answers with the SQL to run in its
-- place. The macros themselves are made from the declarations in fpduck/api.

-- A scalar macro, since a table macro may not occur inside itself, and a source may hold another call.
CREATE OR REPLACE TEMP MACRO __fp_sql(call, arguments) AS __fp_begin(to_json({
    'call': call,
    'arguments': arguments,
    'types': typeof(arguments),
    'session': __fp_session(),
    'query': current_query_id()::VARCHAR,
    -- To ask for the text of a statement that is only being bound would crash DuckDB.
    'text': if(current_query_id() < 18446744073709551615, current_query(), NULL),
    'database': current_database(),
    -- Inside a stored view, this finds the models of the view's own database.
    'home': __fp_home(),
    -- Reading a variable makes DuckDB bind a prepared statement anew each time, so it follows refits.
    'fresh': getvariable('__fp_fresh')
})::VARCHAR);

-- The functions of fpduck/engine/public.py. Only a macro can have named arguments and a comment.
CREATE OR REPLACE TEMP MACRO fp_fingerprint
    ("rows") AS __fp_fingerprint("rows"),
    ("rows", multiplicities) AS __fp_fingerprint("rows", multiplicities);
CREATE OR REPLACE TEMP MACRO fp_mahalanobis("row", fingerprint) AS __fp_mahalanobis("row", fingerprint);
CREATE OR REPLACE TEMP MACRO fp_alignment(a, b, n_pcs) AS __fp_alignment(a, b, n_pcs);
