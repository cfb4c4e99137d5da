"""What Hunch.app needs beyond the folder that Linux gets, and its way into a disk image."""

import json
import shutil
import subprocess
import tempfile
from importlib.metadata import distribution, version
from pathlib import Path, PurePath

from app.packaging.contents import Copy, Entry
from models.errors import HunchError

IDENTIFIER = "app.hunch.Hunch"
OLDEST_SYSTEM = "14.4"  # Qt 6.12's; MLX needs 14.0
WHEEL_TAG = "macosx_14_0_arm64"
SHADERS = "mlx/lib/mlx.metallib"
# A signing identity turns the hardened runtime on; ctypes and Qt's regular expressions write code.
ENTITLEMENTS = Path(__file__).with_name("entitlements.plist")


def info_plist() -> dict[str, object]:
    return {
        "CFBundleVersion": version("hunch"),
        "LSApplicationCategoryType": "public.app-category.productivity",
        "LSMinimumSystemVersion": OLDEST_SYSTEM,
        "NSLocalNetworkUsageDescription": "Hunch answers other devices if you serve to them.",
        "NSPrincipalClass": "NSApplication",
        "NSRequiresAquaSystemAppearance": False,
    }


def shaders() -> list[Copy]:
    """An installer takes the wheel for the Mac that it runs on, whose shaders older ones reject."""
    metal = distribution("mlx-metal")
    if WHEEL_TAG not in (metal.read_text("WHEEL") or ""):
        raise HunchError("This MLX does not run on macOS 14; build the app with `make app`.")
    return [(str(metal.locate_file(SHADERS)), str(PurePath(SHADERS).parent))]


def shader_alias() -> Entry:
    """MLX looks beside the path that libmlx.dylib was loaded by: PyInstaller's top-level alias."""
    return PurePath(SHADERS).name, SHADERS, "SYMLINK"


def make_disk_image(app: Path, identity: str | None, notary_profile: str | None) -> Path:
    # PyInstaller only warns when it cannot sign.
    _run("codesign", "--verify", "--deep", "--strict", app)
    image = app.with_name(f"Hunch-{version('hunch')}-arm64.dmg")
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
