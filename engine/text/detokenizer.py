"""Tokens to text, one at a time and in whole characters."""

from collections.abc import Sequence
from typing import Self

from mlx_lm.tokenizer_utils import TokenizerWrapper

INCOMPLETE = "\ufffd"
LONGEST_WAIT = 8  # tokens; bytes that make no character by then never will


class Detokenizer:
    """Decodes each token behind its predecessor, since tokenizers treat a leading space apart."""

    def __init__(self, tokenizer: TokenizerWrapper, context: Sequence[int] = ()) -> None:
        self._tokenizer = tokenizer
        self._context = list(context)
        self._waiting: list[int] = []

    def add(self, token: int) -> str:
        """The text that this token completes: nothing, if it ends inside a character."""
        self._waiting.append(token)
        text = self._waiting_text()
        if text.endswith(INCOMPLETE) and len(self._waiting) < LONGEST_WAIT:
            return ""
        self._context, self._waiting = self._waiting, []
        return text

    def remainder(self) -> str:
        """At the end of a reply: what waits, less a character that was cut short."""
        return self._waiting_text().rstrip(INCOMPLETE) if self._waiting else ""

    def fork(self) -> Self:
        twin = type(self)(self._tokenizer, self._context)
        twin._waiting = list(self._waiting)
        return twin

    def _waiting_text(self) -> str:
        before = decode(self._tokenizer, self._context)
        return decode(self._tokenizer, self._context + self._waiting)[len(before) :]


def decode(tokenizer: TokenizerWrapper, tokens: list[int]) -> str:
    text: str = tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
    return text
