import needs


def pytest_pycollect_makemodule():
    needs.installed("distributed", "anabranch[dask]")
