"""Cut text in any script into the terms that a bag of words counts."""

import re
import unicodedata
from functools import cache
from itertools import pairwise

STEM_LENGTH = 5
# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, so each character is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"


@cache
def _word_pattern() -> re.Pattern[str]:
    """Python's \\w lacks the combining marks that Indic scripts write their vowels with."""
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    letter = rf"(?:(?![{_UNSPACED}])[\w{marks}])"
    return re.compile(rf"[a-z']+(?!{letter})|{letter}+|[^\s.,\"、。]")


def words(text: str) -> list[str]:
    """Signs such as ! and emoji count as words too."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return _word_pattern().findall(plain)


def word_count(text: str) -> float:
    """As a reader would count. A path or an address with no space in it is one word."""
    unspaced = len(re.findall(f"[{_UNSPACED}]", text))
    return max(sum(any(map(str.isalpha, part)) for part in text.split()), unspaced / 2)


def terms(text: str) -> list[str]:
    """Words, pairs of words, and the starts of long words, which stand in for their stems."""
    found = words(text)
    stems = [word[:STEM_LENGTH] + "-" for word in found if len(word) > STEM_LENGTH]
    return [*found, *map(" ".join, pairwise(found)), *stems]
