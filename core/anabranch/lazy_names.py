"""Names that a package exports, but imports only when they are first used, so that `import anabranch` is quick."""

import sys


def defer(package: str, modules: dict[str, tuple[str, ...]]) -> None:
    """Give a package the names that each of these modules defines. With no names, it gets the module itself."""
    homes = {name: module for module, names in modules.items() for name in names or module.split(".")[-1:]}
    namespace = vars(sys.modules[package])

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = __import__(homes[name], fromlist=["__name__"])
        namespace[name] = getattr(module, name) if modules[homes[name]] else module
        return namespace[name]

    namespace["__getattr__"] = load
    namespace.setdefault("__dir__", lambda: sorted({*namespace, *homes}))
