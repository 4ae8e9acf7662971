"""A backend with 64-bit types and two versions of each kernel, which also compiles offline and explains its code."""

import json

import anabranch as ab
from anabranch import spi
from anabranch.spi import codegen, ir
from anabranch_extended import calls

CAPABILITIES = frozenset({"int64", "float64", "small-ints", "atomics64", "timing", "graphs", "dlpack"})
GROUP_SIZE = 256


class ExtendedBackend(spi.OfflineBackend, spi.ExplainingBackend):
    name = "extended"
    spi_version = 1

    def devices(self):
        return [spi.DeviceInfo(name="One core", kind="cpu", target=self.target("host"), priority=-1)]

    def target(self, arch):
        if arch not in ("host", "other"):
            raise ab.UnsupportedError(f"there is no target {arch!r}", code="unknown-target", hint="use host or other")
        shared_bytes = (32 << 10) - codegen.shared_bytes_reserved(GROUP_SIZE)
        return spi.Target(
            backend=self.name,
            arch=arch,
            toolchain="cc",
            capabilities=CAPABILITIES,
            limits=spi.Limits(group_size=GROUP_SIZE, shared_bytes=shared_bytes, allocation_bytes=1 << 28),
            # It lists two opcodes in order to see them, and then lowers one of them itself.
            operations=frozenset({ir.Opcode.POPCOUNT, ir.Opcode.FLOORDIV}),
        )

    def compile(self, kernel, target):
        """The binary is a line of JSON, with the test that chooses a version and their sizes, and then each version."""
        from anabranch_tiny import cc

        from anabranch_extended import compiler

        compiler.require_known_ir(kernel)
        versions = codegen.split_versions(kernel)
        calls.update(["split_versions"] if versions else [])
        bodies = (versions.quick, versions.checked) if versions else (kernel,)
        sources = [codegen.print_c(compiler.ExtendedC(compiler.optimise(body, target), target)) for body in bodies]
        codes = [cc.build(source) for source in sources]
        heading = json.dumps([versions and versions.test.text, len(codes[0])]).encode()
        return spi.Binary(code=b"".join([heading, b"\n", *codes]), source="\n".join(sources))

    def explain(self, kernel, target):
        return [codegen.Remark(None, "a remark of extended"), *codegen.checks_left(kernel, kernel.body)]

    def open(self, index):
        from anabranch_extended.driver import ExtendedDriver

        return ExtendedDriver()
