"""Compile the GRU kernel, once per instruction set. The rest of the package is described in setup.cfg."""

import platform

from setuptools import Extension, setup

BUILDS: dict[str, list[str]] = {"portable": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    BUILDS |= {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mfma"]}

setup(
    ext_modules=[
        Extension(
            f"invrat_hf.model.encoders._gru_{name}",
            ["invrat_hf/model/encoders/gru_kernel.c"],
            extra_compile_args=["-O3", "-ffp-contract=fast", *flags],
            optional=True,  # without a compiler the package installs, and runs on plain PyTorch
        )
        for name, flags in BUILDS.items()
    ]
)
