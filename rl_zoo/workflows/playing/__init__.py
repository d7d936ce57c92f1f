"""Loading a saved agent, and scoring, watching or recording it."""
