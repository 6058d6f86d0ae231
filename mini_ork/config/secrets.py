"""Tells a key from the name of one, and hides keys in what is shown."""

import re
from functools import lru_cache

# Left uncompiled, since most processes never need them.
_ISSUED = (
    r"(?<![\w-])(?:(?:sk|xai|pplx|glpat|xox[abprs])-|(?:gh[pousr]|github_pat|gsk|hf|[sr]k_live)_|AIza|A[KS]IA)"
    r"(?=[\w-]{0,80}?[A-Za-z0-9]{12})(?=[\w-]{0,80}?[0-9A-Z])[\w-]{16,}"
)
_LOGIN = r"(?<=://)[^\s/:@$]+:[^\s/@$]+(?=@)"
_SECRET_NAME = r"(?i:(?:(?<!cache.)(?<!public.)(?<!partition.)key|token|secret|password|authorization)(?:_env)?)"
_RANDOM = r"(?=(?:[\w+/=.-]{0,40}?[0-9][A-Za-z]){2})(?![/.])[\w+/=.-]{16,}"
_ASSIGNED = rf"""{_SECRET_NAME}["']?\s*[:=]\s*["']?(?:Bearer )?({_RANDOM})"""


def holds_key(text: str, name: str) -> bool:
    """Whether `text` has a key as providers issue them, a remote login, or random text under a secret's `name`."""
    return bool(re.search(rf"{_ISSUED}|{_LOGIN}(?!@localhost|@127\.)|{_ASSIGNED}", f"{name}={text}"))


@lru_cache(maxsize=1024)
def conceal(text: str) -> str:
    """With an asterisk for each character of a key, so that columns stay where they were."""
    text = re.sub(f"{_ISSUED}|{_LOGIN}", lambda found: "*" * len(found[0]), text)
    return re.sub(_ASSIGNED, lambda found: found[0].removesuffix(found[1]) + "*" * len(found[1]), text)
