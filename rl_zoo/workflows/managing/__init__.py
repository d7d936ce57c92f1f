"""Lists, shows, compares and tidies the runs under a folder. Nothing here imports torch."""
