"""The rules that a recipe must keep, a file a family. Each yields findings and changes nothing."""
