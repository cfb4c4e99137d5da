"""The dialect: CommonMark with tables and strikethrough, no HTML, and links to the web alone."""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline

Rule = Callable[[StateInline, bool], bool]
WEB_ADDRESS = re.compile(r"https?://[^/\s]", re.IGNORECASE | re.ASCII)


class Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"html": False, "maxNesting": 32})
        # A reference would change text that has long been drawn. Unjoined text is verbatim source.
        self.disable(["reference", "text_join"])
        for name in ("link", "image", "autolink"):
            self.inline.ruler.at(name, _noting_end(getattr(rules_inline, name)))

    def validateLink(self, url: str) -> bool:
        """Any other link stays the text that it was written as."""
        return bool(WEB_ADDRESS.match(url))


def _noting_end(rule: Rule) -> Rule:
    """Inline tokens have no positions, and a link's length cannot be told from its token."""

    def noted(state: StateInline, silent: bool) -> bool:
        matched = rule(state, silent)
        if matched and not silent:
            state.tokens[-1].meta["end"] = state.pos
        return matched

    return noted


PARSER = Parser()
