"""The rules: the library's behaviour, written as pytest tests that run on each device.

`driver` checks a backend's own promises, `language` what kernels compute, `runtime` arrays and the order of work, and
`library` the built-in algorithms. `runner.areas` gives each file its area, and so its place in the run. The files of an
area share a folder.

A rule's name is its file's and its function's, as in `test_casts::test_integers_wrap`, with no folder. Command lines
and lists of known failures hold these names, so they must not change, and no two files may share one.
"""
