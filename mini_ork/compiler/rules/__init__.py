"""The rules that a recipe must keep, by topic. Each yields findings and changes nothing."""
