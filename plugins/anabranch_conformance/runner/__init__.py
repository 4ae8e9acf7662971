"""How the rules are run: in order, in processes that may die, and into a report."""
