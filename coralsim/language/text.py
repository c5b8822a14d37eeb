"""Text to ids and back, which is all that the host does."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tokenizers import Tokenizer

from coralsim.errors import CoralsimError

_MOST_TEMPLATE_SECONDS = 10


@dataclass(frozen=True)
class Codec:
    tokenizer: Tokenizer
    template: str | None = None
    special_tokens: Mapping[str, str] = field(default_factory=dict)
    """By the names that a template knows them by, such as `bos_token`."""

    def encode(self, prompt: str, raw: bool = False) -> list[int]:
        """The prompt's ids, as a user's turn in a chat unless it is `raw` or the model has no template."""
        try:
            prompt.encode()
        except UnicodeEncodeError:
            raise CoralsimError("the prompt has bytes that are not UTF-8") from None
        is_plain = raw or self.template is None
        text = prompt if is_plain else self._chat(prompt)
        try:
            return list(self.tokenizer.encode(text, add_special_tokens=is_plain).ids)
        except Exception as error:  # The library raises nothing narrower.
            raise CoralsimError(f"the model's tokenizer cannot take the prompt: {error}") from None

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def _chat(self, prompt: str) -> str:
        turn = {"messages": [{"role": "user", "content": prompt}], "add_generation_prompt": True}
        variables = {**self.special_tokens, **turn, "tools": None, "documents": None}
        request = json.dumps({"template": self.template, "variables": variables})
        command = [sys.executable, "-P", str(Path(__file__).with_name("template.py"))]
        try:
            done = subprocess.run(
                command, input=request, capture_output=True, text=True, timeout=_MOST_TEMPLATE_SECONDS
            )
            answer = json.loads(done.stdout) if done.returncode == 0 else {"error": done.stderr[-200:]}
        except subprocess.TimeoutExpired:
            answer = {"error": f"it ran for more than {_MOST_TEMPLATE_SECONDS} seconds"}
        if "error" in answer:
            raise CoralsimError(f"the model's chat template failed: {answer['error']!r:.200}; --raw leaves it out")
        return str(answer["text"])
