"""The built-in node types. Each module registers its handlers when one of its types is first used."""
