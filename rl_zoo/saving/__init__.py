"""This package writes model files and resume state, and reads them back as data, without running what they name."""
