"""Defaults that the command line shares with the pytest options. Importing them must stay cheap."""

EXAMPLES = 20
MOST_WORKERS = 4
TIMEOUT_SECONDS = 120.0
