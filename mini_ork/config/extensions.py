"""A file saved as .yml where only .yaml is read."""

from os.path import isfile
from pathlib import Path

from mini_ork.config.findings import Finding, FindingsError, Span


def misspelt_extension(absent: Path) -> Finding | None:
    if isfile(short := absent.with_suffix(".yml")):  # noqa: PTH113  (Path raises on a long name.)
        return Finding(Span(short), "yml-extension", f"{short.name} is never read", f"rename it to {absent.name}")
    return None


def refuse_misspelt(absent: Path) -> None:
    """An optional file's caps and commands must not be dropped in silence."""
    if finding := misspelt_extension(absent):
        raise FindingsError([finding])
