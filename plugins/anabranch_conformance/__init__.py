"""The conformance suite: the rules that every backend is held to."""
