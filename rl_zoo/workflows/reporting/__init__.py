"""Groups the runs that differ only in their seed, and compares the groups. Nothing here imports torch.

A report is made in this order: `selecting` finds the runs, `grouping` pools them and `labels` names the groups,
`final_scores` scores them, `aggregating` compares methods across envs, `sections` lays all that out with `charts`, and
`writing` saves it. `page` renders sections for the report and for the dashboard, and `figures` draws charts as PNG.
"""
