"""The Hugging Face Hub as a place that agents are kept in."""
