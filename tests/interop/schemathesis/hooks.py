"""Keeps schemathesis's calls short, and keeps alive the objects that give it something to work on."""

import schemathesis

FIXTURES = ("example", "demo")


@schemathesis.hook
def before_call(_context: schemathesis.HookContext, case: schemathesis.Case, _kwargs: object) -> None:
    query = case.query if isinstance(case.query, dict) else {}
    # A watch is an endless stream of lines, which OpenAPI cannot describe. The black-box tests cover it.
    if any(value in ("true", "True", "1") for value in texts(query.get("watch"))):
        query["watch"] = "false"
    if any(value.lstrip("+").isdigit() and 0 < int(value) <= 600 for value in texts(query.get("wait"))):
        query["wait"] = "0"
    if case.method.upper() == "DELETE" and (case.path_parameters or {}).get("name") in FIXTURES:
        query["dryRun"] = "All"
    case.query = query


def texts(value: object) -> list[str]:
    """A query parameter's values, as the server reads them."""
    return [str(item) for item in (value if isinstance(value, list) else [value]) if str(item).isascii()]
