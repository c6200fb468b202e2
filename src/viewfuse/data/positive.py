"""Which of two classes is the positive one, whose samples sensitivity counts."""

import re
from collections.abc import Sequence

from viewfuse.data.labels import class_key
from viewfuse.errors import InputError, format_list

_POSITIVE = re.compile(
    r"1|\+1?|y(es)?|true|pos(itive)?|case|sick|ill|disease[d]?|malignant|tumou?r"
)
_NEGATIVE = re.compile(
    r"0|-1?|no?|false|neg(ative)?|controls?|ctrl|healthy|normal|benign|none|(no|non|not)[ _-].*"
)


def positive_class(classes: Sequence[str], sizes: Sequence[int], given: object) -> int | None:
    """The one `given`; else the one that the names suggest; else the rarer. It is None unless
    there are two classes.
    """
    keys = [class_key(name) for name in classes]
    if given is not None:
        if len(classes) != 2:
            raise InputError(f"setting data.positive: needs two classes, not {len(classes)}")
        for names, wanted in ((classes, str(given)), (keys, class_key(str(given)))):
            if wanted in names:
                return names.index(wanted)
        raise InputError(f"setting data.positive: {given} is not one of {format_list(classes)}")
    if len(classes) != 2:
        return None
    if keys == ["1", "2"]:  # a numbering, in which 1 does not mean yes
        return int(sizes[1] <= sizes[0])
    votes = [bool(_POSITIVE.fullmatch(key)) - bool(_NEGATIVE.fullmatch(key)) for key in keys]
    return int((votes[1], -sizes[1]) >= (votes[0], -sizes[0]))
