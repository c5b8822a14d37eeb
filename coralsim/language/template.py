"""Renders a chat template, from JSON on standard input to JSON on standard output.

A template is a stranger's program. Jinja's sandbox keeps it from the host, but not from using all time and memory, so
this file runs as a process of its own.
"""

import json
import sys
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MOST_BYTES = 1 << 30
_MOST_CHARACTERS = 1 << 24


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _render(template: str, variables: dict[str, Any]) -> str:
    """Render a chat template, with the helpers that `transformers` gives one."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    sandbox.globals |= {"raise_exception": _raise, "strftime_now": lambda form: datetime.now().strftime(form)}
    text = sandbox.from_string(template).render(variables)
    return text if len(text) <= _MOST_CHARACTERS else _raise(f"it makes {len(text):,} characters")


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    try:
        json.dump({"text": _render(**json.load(sys.stdin))}, sys.stdout)
    except Exception as error:
        json.dump({"error": str(error) or type(error).__name__}, sys.stdout)
