"""Why a run stopped, and the step that takes it further. Nothing here moves a run."""
