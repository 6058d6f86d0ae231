"""Which recipe a kickoff calls for."""
