"""The conformance suite: the rules that every backend must keep, written as tests.

Run it with `pytest --pyargs anabranch_conformance --device NAME`.
"""
