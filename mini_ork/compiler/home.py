"""The home's config files, checked as a run would read them."""

from collections.abc import Iterator
from os.path import lexists
from pathlib import Path

from mini_ork.compiler.load import Source
from mini_ork.compiler.rules.secrets import concealed, literal_keys
from mini_ork.config.document import load_document
from mini_ork.config.extensions import misspelt_extension
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.schema import check_schema_paths


def check_home(home: Path) -> list[Finding]:
    """Every file is optional. No key is read, and no lane is tried."""
    files = (home / "config" / f"{name}.yaml" for name in ("agents", "project", "providers"))
    return [finding for file in files for finding in concealed(_check(file))]


def _check(file: Path) -> Iterator[Finding]:
    if not lexists(file):
        yield from filter(None, [misspelt_extension(file)])
        return
    try:
        document = load_document(file, allow_empty=file.stem == "project")
    except FindingsError as error:
        yield from error.findings
        return
    keys = dict(literal_keys(Source(file.name, file, document).root))
    yield from keys.values()
    # The schema's message would quote the value.
    yield from (finding for path, finding in check_schema_paths(document, file.stem) if path not in keys)
