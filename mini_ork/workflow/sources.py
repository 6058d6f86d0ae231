"""The digest that ties a run module to the files it was compiled from."""

from pathlib import Path

ABSENT = "absent"


def source_digest(path: Path) -> str:
    """The same for any line ends, with or without a byte order mark. A file that appears later changes it too."""
    import hashlib  # Loading OpenSSL is slow, and a recipe with errors needs no digest.

    if not path.is_file():
        return ABSENT
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
