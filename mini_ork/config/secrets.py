"""Tells a key from the name of one, and hides keys in what is shown."""

import re
from functools import lru_cache

# Left uncompiled, since most processes never need them.
_PREFIX = r"(?:sk|xai|pplx|glpat|xox[abprs])-|(?:gh[pousr]|github_pat|gsk|hf|[sr]k_live)_|AIza|A[KS]IA"
_ISSUED = rf"(?<![\w-])(?:{_PREFIX})(?=[\w-]{{0,80}}?[A-Za-z0-9]{{12}})(?=[\w-]{{0,80}}?[0-9A-Z])[\w-]{{16,}}"
_LOGIN = r"(?<=://)[^\s/:@$]+:[^\s/@$]+(?=@)"
_SECRET_NAME = r"(?i:(?:(?<!cache.)(?<!public.)(?<!partition.)key|token|secret|password|authorization)(?:_env)?)"
_RANDOM = r"(?=(?:[\w+/=.-]{0,40}?[0-9][A-Za-z]){2})(?![/.])[\w+/=.-]{16,}"
_ASSIGNED = rf"""{_SECRET_NAME}["']?\s*[:=]\s*["']?(?:Bearer )?({_RANDOM})"""
# Text that matches any of those has one of these: a key's prefix, a URL, or a digit before a letter. It is far quicker.
_HINT = re.compile(rf"(?<![\w-])(?:{_PREFIX})|://|[0-9][A-Za-z]")


def holds_key(text: str, name: str) -> bool:
    """Whether `text` has a key as providers issue them, a remote login, or random text under a secret's `name`."""
    setting = f"{name}={text}"
    return bool(_HINT.search(setting) and re.search(rf"{_ISSUED}|{_LOGIN}(?!@localhost|@127\.)|{_ASSIGNED}", setting))


@lru_cache(maxsize=1024)
def conceal(text: str) -> str:
    """With an asterisk for each character of a key, so that columns stay where they were."""
    if not _HINT.search(text):
        return text
    text = re.sub(f"{_ISSUED}|{_LOGIN}", lambda found: "*" * len(found[0]), text)
    return re.sub(_ASSIGNED, lambda found: found[0].removesuffix(found[1]) + "*" * len(found[1]), text)
