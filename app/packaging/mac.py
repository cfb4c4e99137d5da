"""What Hunch.app needs beyond the folder that Linux gets, and its way into a disk image."""

import json
import shutil
import subprocess
import tempfile
from importlib.metadata import distribution, version
from pathlib import Path, PurePath

from app.packaging.contents import Copy, Entry
from engine.doctor.accelerators import wheel_macos
from models.base.errors import HunchError

IDENTIFIER = "app.hunch.Hunch"
# The two builds, by the macOS in the tag of MLX's wheel. Neither tag tells the whole truth:
# Qt 6.12 needs 14.4, and the wheel with the neural accelerators' kernels is compiled for 26.2.
OLDEST_SYSTEMS = {14: "14.4", 26: "26.2"}
SHADERS = "mlx/lib/mlx.metallib"
# A signing identity turns the hardened runtime on; ctypes and Qt's regular expressions write code.
ENTITLEMENTS = Path(__file__).with_name("entitlements.plist")


def target() -> int:
    """Which build this environment makes. `.setup/install app` chose its wheel."""
    wheel = wheel_macos()
    if wheel is None or wheel not in OLDEST_SYSTEMS:
        raise HunchError("This MLX is for neither macOS 14 nor 26; build the app with `make app`.")
    return wheel


def info_plist() -> dict[str, object]:
    return {
        "CFBundleVersion": version("hunch"),
        "LSApplicationCategoryType": "public.app-category.productivity",
        "LSMinimumSystemVersion": OLDEST_SYSTEMS[target()],
        "NSLocalNetworkUsageDescription": "Hunch can serve other devices, or share a model.",
        "NSPrincipalClass": "NSApplication",
        "NSRequiresAquaSystemAppearance": False,
    }


def shaders() -> list[Copy]:
    metal = distribution("mlx-metal")
    return [(str(metal.locate_file(SHADERS)), str(PurePath(SHADERS).parent))]


def shader_alias() -> Entry:
    """MLX looks beside the path that libmlx.dylib was loaded by: PyInstaller's top-level alias."""
    return PurePath(SHADERS).name, SHADERS, "SYMLINK"


def make_disk_image(app: Path, identity: str | None, notary_profile: str | None) -> Path:
    # PyInstaller only warns when it cannot sign.
    _run("codesign", "--verify", "--deep", "--strict", app)
    image = app.with_name(f"Hunch-{version('hunch')}-macos{target()}-arm64.dmg")
    with tempfile.TemporaryDirectory() as stage:
        shutil.copytree(app, Path(stage, app.name), symlinks=True)
        Path(stage, "Applications").symlink_to("/Applications")
        layout = "-volname", "Hunch", "-fs", "HFS+", "-format", "ULFO"
        _run("hdiutil", "create", *layout, "-srcfolder", stage, "-ov", image)
    if identity:
        _run("codesign", "--sign", identity, "--timestamp", image)
    if notary_profile:
        _notarise(image, notary_profile)
    return image


def _notarise(image: Path, profile: str) -> None:
    options = "--keychain-profile", profile, "--wait", "--output-format", "json"
    verdict = json.loads(_run("xcrun", "notarytool", "submit", image, *options))
    if verdict["status"] != "Accepted":  # a refusal need not show in the exit status
        raise HunchError(
            f"Apple's notary answered {verdict['status']}; see why with "
            f"`xcrun notarytool log {verdict['id']} --keychain-profile {profile}`."
        )
    _run("xcrun", "stapler", "staple", image)


def _run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise HunchError(f"{command[0]} failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout
