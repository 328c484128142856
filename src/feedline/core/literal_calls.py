"""Crops, clips and transforms as a command line spells them: calls with literal arguments."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any

from feedline.core.errors import UsageError, explain, unknown


def made_by(
    text: str, makers: Mapping[str, Callable[..., Any]], what: str, examples: str, most: int = 1
) -> list[Any]:
    """What the calls in `text` make. It may list up to `most`, and only `makers` are run."""
    try:
        parsed = ast.parse(f"({text})" if most > 1 else text.strip(), mode="eval").body
        calls = parsed.elts if isinstance(parsed, ast.Tuple) and most > 1 else [parsed]
        if len(calls) > most:
            raise ValueError(f"it has {len(calls)} parts")
        return [_made(call, makers, what) for call in calls]
    except UsageError:
        raise
    except (SyntaxError, ValueError, TypeError) as error:
        cause = f"{text!r} is no {what} ({explain(error)})"
        raise UsageError(f"{cause}. Write it like {examples}.") from None


def _made(call: ast.expr, makers: Mapping[str, Callable[..., Any]], what: str) -> Any:
    if not isinstance(call, ast.Call):
        raise ValueError("it is no call")
    if (name := ast.unparse(call.func)) not in makers:
        raise unknown(what, name, makers)
    keywords = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
    return makers[name](*map(ast.literal_eval, call.args), **keywords)
