"""The choice of a BLAS, and of its kernels."""

import os
import subprocess
import sys

import pytest

from engine.cpu import blas

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Mac has its own BLAS")

NEW_AMD = "vendor_id : AuthenticAMD\ncpu family : 27\nflags : sse2 fma avx2 avx512f vaes"
OLD_AMD = "vendor_id : AuthenticAMD\nflags : sse2 fma avx2"
INTEL = "vendor_id : GenuineIntel\nflags : sse2 fma avx2 avx512f vaes"
NO_AVX2 = "vendor_id : GenuineIntel\nflags : sse2 avx"
ARM = "Features : fp asimd sve"


@pytest.mark.parametrize(
    ("cpu", "family"),
    [(NEW_AMD, "zen3"), (OLD_AMD, "haswell"), (INTEL, "haswell"), (NO_AVX2, None), (ARM, None)],
)
def test_kernels_are_chosen_by_a_cpus_features(cpu, family):
    assert blas.blis_family(cpu) == family


@pytest.mark.skipif(blas.loaded() != blas.BLIS, reason="this CPU does not use BLIS")
def test_blis_takes_the_chosen_kernels_over_its_own_choice():
    program = (
        "import pathlib; read = pathlib.Path.read_text\n"
        f"pathlib.Path.read_text = lambda p: {INTEL!r} if p.name == 'cpuinfo' else read(p)\n"
        "from engine.cpu import blas; print(blas.kernels())"
    )
    environment = {name: value for name, value in os.environ.items() if name != "BLIS_ARCH_TYPE"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == "BLIS haswell\n"


@pytest.mark.parametrize(("cpu", "package"), [(INTEL, "libblis4-openmp"), (ARM, "libopenblas0")])
def test_a_missing_library_is_explained(cpu, package, monkeypatch, tmp_path):
    assert blas.PROBLEM is None
    (tmp_path / "cpuinfo").write_text(cpu)
    monkeypatch.setattr(blas, "CPU_INFO", tmp_path / "cpuinfo")
    for name in ("BLIS", "OPENBLAS"):
        monkeypatch.setattr(blas, name, getattr(blas, name)._replace(file="libabsent.so"))
    assert blas.preload().endswith(f"apt-get install {package}")
