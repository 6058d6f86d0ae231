"""Why a run stopped, and what to do next. Nothing here changes a run."""
