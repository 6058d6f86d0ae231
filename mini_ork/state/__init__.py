"""What a home stores: state.db with all the SQL over it, the evidence of runs, and locks."""
