"""Reads runs, groups those that differ only in their seed, and compares the groups. Nothing here imports torch.

A report is made in this order: `selecting` finds the runs and `reading` reads each, `grouping` pools and labels them,
`final_scores` scores them, `aggregating` compares methods across envs, `sections` lays all that out with the plots of
`figures`, and `writing` saves it.
"""
