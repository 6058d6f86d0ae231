"""Where the data that ships with the engine lives."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the data inside the package; a checkout keeps it beside it.
ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent
SCHEMAS = ROOT / "schemas"
TEMPLATES = ROOT / "codegen"
RECIPES = ROOT / "recipes"
VERIFIERS = PACKAGE / "verify" / "shipped"
SKILL = PACKAGE / "mcp_server" / "mini-ork-recipes" / "SKILL.md"
