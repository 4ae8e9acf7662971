"""The runner: selects the rules, runs them in order in processes that may die, and reports.

`command_line` hands its options to `session`, which starts pytest with the suite's plugin. `collection` turns pytest's
items into rules and sorts them by their `areas`, and `patterns` selects among them. `supervisor` sends each rule,
through a `worker_process` handle, to a `worker`. `results` records the outcomes and applies the `known_failures`.
`report` turns those into data, which `display` prints.
"""
