import errno
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download, snapshot_download
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter
from safetensors.numpy import save

from models import download
from models.errors import HunchError
from models.local import installed_models, is_installed
from models.locate import locate

REPO = "acme/chat"
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"


def test_downloads_only_what_loads_and_counts_each_byte_once(hub, files, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 100)
    files |= {"mtp.safetensors": files[FIRST], "chat_template.jinja": b"{{ x }}"}
    wanted = dict(files)
    extras = ["own.py", "model.onnx", "pytorch_model.bin", "consolidated.safetensors", "README.md"]
    files |= dict.fromkeys(extras, b"unwanted")
    events = []
    checkpoint = locate(REPO, events.append)
    assert {path.name: path.read_bytes() for path in checkpoint.folder.iterdir()} == wanted
    total, done = sum(map(len, wanted.values())), [event.done for event in events]
    assert {(e.phase, e.subject, e.total) for e in events} == {("download", REPO, total)}
    assert (done[0], done[-1]) == (0, total)
    assert done == sorted(done)
    assert total - len(files[SECOND]) + 100 in done  # it moves within a file too


def test_an_mtp_pack_is_the_only_file_fetched_from_a_subfolder(hub, files):
    pack = "mtp/weights.safetensors"
    files |= {pack: save({"mtp.fc": np.ones(2, np.float32)})}
    files |= {"original/config.json": b"{}", "original/model.safetensors": files[FIRST]}
    checkpoint = locate(REPO)
    assert [file for file in hub.fetched if "/" in file] == [pack]
    assert checkpoint.tensors["mtp.fc"].file == checkpoint.folder / pack
    assert locate(REPO, download=False) == checkpoint


def test_xet_reports_a_byte_once():
    done = []
    counter = download._byte_counter(done.append, 1000, 100)
    report = SimpleNamespace(
        total_bytes=100,
        total_bytes_completed=40,
        total_transfer_bytes_completed=30,
        total_bytes_completion_rate=None,
        total_transfer_bytes_completion_rate=None,
    )
    with XetDownloadProgressReporter(
        reconstruction_desc="", total=100, log_level=0, tqdm_class=counter
    ) as reporter:
        reporter.update_progress(report)
    assert done == [1040]


def test_a_cached_model_needs_no_network(hub):
    first = locate(REPO)
    hub.paths.clear()
    assert locate(REPO) == locate(REPO, download=False) == first
    assert locate(str(first.folder)).tensors == first.tensors
    assert hub.paths == []


def test_download_false_asks_nobody(hub):
    with pytest.raises(HunchError, match="not downloaded"):
        locate(REPO, download=False)
    assert hub.paths == []


def test_an_interrupted_download_keeps_its_whole_files(hub):
    hub.refusals[SECOND] = (403, "")
    with pytest.raises(HunchError, match="refused"):
        locate(REPO)
    assert not is_installed(REPO)
    hub.refusals.clear()
    hub.fetched.clear()
    assert set(locate(REPO).tensors) == {"a", "b"}
    assert hub.fetched == [SECOND]


@pytest.mark.parametrize("skipped", ["*.safetensors", SECOND, "tokenizer*"])
def test_completes_what_another_program_fetched_in_part(hub, files, skipped):
    snapshot_download(REPO, ignore_patterns=skipped)
    assert not is_installed(REPO)
    assert {path.name for path in locate(REPO).folder.iterdir()} == set(files)


def test_deleting_a_cut_off_file_mends_it_as_the_message_says(hub, files):
    file = locate(REPO).folder / SECOND
    file.write_bytes(files[SECOND][:-1])
    with pytest.raises(HunchError, match=f"{SECOND} is cut off") as refusal:
        locate(REPO)
    assert f"delete {file.resolve()} " in str(refusal.value)
    file.resolve().unlink()
    assert set(locate(REPO).tensors) == {"a", "b"}


def test_a_model_with_its_own_code_is_refused_before_its_weights(hub, files):
    files |= {"config.json": b'{"model_file": "own.py"}', "own.py": b""}
    with pytest.raises(HunchError, match="its own code"):
        locate(REPO)
    assert hub.fetched == ["config.json"]


@pytest.mark.parametrize(
    ("part", "refusal", "message"),
    [
        ("acme", (401, "RepoNotFound"), "no folder or Hugging Face model named acme/chat"),
        ("acme", (404, ""), "no folder or Hugging Face model named acme/chat"),
        ("resolve", (401, "GatedRepo"), "is gated"),
        ("acme", (429, ""), "rate-limiting"),
        ("acme", (503, ""), "HTTP 503"),
    ],
)
def test_each_refusal_has_its_own_line(hub, part, refusal, message):
    hub.refusals[part] = refusal
    with pytest.raises(HunchError, match=message) as error:
        locate(REPO)
    assert "\n" not in str(error.value)


def test_a_hub_that_does_not_answer(hub, monkeypatch):
    monkeypatch.setattr(download, "ANSWER_SECONDS", 0.05)
    hub.shutdown()  # its socket still listens, like a network that swallows packets
    with pytest.raises(HunchError, match="Cannot reach Hugging Face"):
        locate(REPO)


def test_offline_mode(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(HunchError, match="HF_HUB_OFFLINE"):
        locate(REPO)


def test_a_disk_without_room_is_refused_up_front(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(HunchError, match="make room"):
        locate(REPO)
    assert hub.fetched == []


def test_a_disk_that_fills_up(hub, monkeypatch):
    def fill_up(repo, file, **options):
        if file == SECOND:
            raise OSError(errno.ENOSPC, "Full")
        return hf_hub_download(repo, file, **options)

    monkeypatch.setattr(download, "hf_hub_download", fill_up)
    with pytest.raises(HunchError, match="disk filled up"):
        locate(REPO)


@pytest.mark.parametrize("name", ["", "./gone", "~nobody/x", "a/b/c", "a b", "a\0", "x" * 5000])
def test_a_name_that_is_no_repo_id_stays_off_the_network(hub, name):
    with pytest.raises(HunchError):
        locate(name)
    assert not is_installed(name)
    assert hub.paths == []


def test_a_file_is_not_a_model():
    with pytest.raises(HunchError, match="is a file; give the folder"):
        locate(__file__)


def test_lists_only_whole_chat_models(hub, files):
    assert installed_models() == []
    hub.repos["acme/base"] = files | {"tokenizer_config.json": b"{}"}
    hub.repos["acme/embedder"] = files | {"config.json": b'{"architectures": ["Qwen3Model"]}'}
    hub.repos["acme/partial"] = files
    for repo in (REPO, "acme/base", "acme/embedder"):
        locate(repo)
    hf_hub_download("acme/partial", "config.json")
    assert installed_models() == [REPO]
    assert is_installed("acme/base")


def test_importing_locate_leaves_the_http_client_out():
    code = "import sys, models.locate; sys.exit('huggingface_hub' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
