"""What SummaryWriter writes, as TensorBoard's own reader sees it."""

import io
import subprocess
import sys
import wave

import numpy as np
import pytest

import rushlight as torch

pytest.importorskip("tensorboardX")
reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
Image = pytest.importorskip("PIL.Image")


@pytest.fixture
def writer(tmp_path):
    with torch.utils.tensorboard.SummaryWriter(tmp_path) as writer:
        yield writer


def read(directory):
    return reader.EventAccumulator(str(directory), reader.STORE_EVERYTHING_SIZE_GUIDANCE).Reload()


def curve(directory, tag):
    return [(event.step, event.value) for event in read(directory).Scalars(tag)]


def test_scalars_keep_their_tag_and_need_no_flush(writer, tmp_path):
    tracked = torch.ones(1, requires_grad=True) * 2
    values = [0, np.float32(1), tracked, torch.tensor(3.0).bfloat16(), torch.tensor(4, device="example")]
    for step, value in enumerate(values):
        writer.add_scalar("training loss (µ)", value, torch.tensor(step))
    assert curve(tmp_path, "training loss (µ)") == [(step, step) for step in range(5)]
    with pytest.raises(AssertionError, match="one number"):
        writer.add_scalar("loss", torch.ones(2))


def test_a_resumed_run_replaces_its_later_steps(writer, tmp_path):
    for step in range(3):
        writer.add_scalar("loss", 1, step)
    with torch.utils.tensorboard.SummaryWriter(tmp_path, purge_step=1) as resumed:
        resumed.add_scalar("loss", 2, 1)
    assert curve(tmp_path, "loss") == [(0, 1), (1, 2)]


def test_groups_and_settings_are_runs_of_their_own(writer, tmp_path):
    writer.add_scalars("loss/all", {"train": 1, "test": torch.tensor(2.0)}, 7)
    writer.add_hparams({"rate": torch.tensor(0.5), "name": "a"}, {"best": 3}, {"name": ["a", "other"]}, "trial")
    assert curve(tmp_path / "loss_all_test", "loss/all") == [(7, 2)]
    assert curve(tmp_path / "trial", "best") == [(0, 3)]
    assert b"rate" in read(tmp_path / "trial").PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert b"other" in read(tmp_path / "trial").PluginTagToContent("hparams")["_hparams_/experiment"]


def test_histograms_match_pytorchs(oracle, tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    found = []
    for library, kind in (oracle, SummaryWriter), (torch, torch.utils.tensorboard.SummaryWriter):
        with kind(tmp_path / library.__name__) as writer:
            writer.add_histogram("all weights", library.arange(-3.0, 9.0), 1)
        found.append(read(tmp_path / library.__name__).Histograms("all weights")[0].histogram_value)
    assert found[0].bucket == found[1].bucket
    assert found[0].bucket_limit == pytest.approx(found[1].bucket_limit)


def test_pictures_saturate(writer, tmp_path):
    writer.add_image("one picture", torch.tensor([[[-1.0, 0.5, 2.0]]]))
    writer.add_images("grid", torch.ones(4, 3, 2, 2))
    writer.add_image_with_boxes("boxes", torch.zeros(3, 9, 9), torch.tensor([[1, 1, 7, 7]]))
    writer.add_video("film", torch.linspace(0, 1, 3).view(1, 3, 1, 1, 1).expand(2, 3, 3, 4, 4))
    events = read(tmp_path)
    found = {tag: Image.open(io.BytesIO(events.Images(tag)[0].encoded_image_string)) for tag in events.Tags()["images"]}
    assert np.array(found["one picture"])[0, :, 0].tolist() == [0, 127, 255]
    assert (found["grid"].size, found["film"].size, found["film"].n_frames) == ((8, 2), (8, 4), 3)
    assert np.array(found["boxes"]).any()


def test_a_figure(writer, tmp_path):
    writer.add_figure("plot", pytest.importorskip("matplotlib.figure").Figure((2, 1), dpi=10), close=False)
    assert read(tmp_path).Images("plot")[0].width == 20


def test_sound_text_and_tensors(writer, tmp_path):
    writer.add_audio("beep", torch.tensor([[0.0, 2.0]]), sample_rate=8000)
    writer.add_text("note", "naïve")
    writer.add_scalar("fine", 0.1, new_style=True, double_precision=True)
    writer.add_pr_curve("curve", torch.tensor([0, 1]), torch.tensor([0.2, 0.9]))
    writer.add_mesh("cloud", torch.ones(1, 2, 3))
    writer.add_custom_scalars({"losses": {"both": ["Multiline", ["a", "b"]]}})
    writer.add_histogram_raw("raw", 0, 2, 3, 3, 5, torch.tensor([1, 2]), [2, 1])
    events = read(tmp_path)
    with wave.open(io.BytesIO(events.Audio("beep")[0].encoded_audio_string)) as sound:
        assert (sound.getframerate(), np.frombuffer(sound.readframes(9), np.int16).tolist()) == (8000, [0, 32767])
    assert events.Tensors("note/text_summary")[0].tensor_proto.string_val == ["naïve".encode()]
    assert events.Tensors("fine")[0].tensor_proto.double_val == [0.1]
    assert all(events.PluginTagToContent(plugin) for plugin in ("pr_curves", "mesh"))
    assert "custom_scalars__config__" in events.Tags()["tensors"]
    assert events.Histograms("raw")[0].histogram_value.bucket == [2, 1]


def test_an_embedding(writer, tmp_path):
    writer.add_embedding(torch.eye(2), torch.tensor([5, 6]), torch.rand(2, 3, 4, 4), tag='a/"b"')
    (folder,) = (tmp_path / "00000").iterdir()
    assert np.loadtxt(folder / "tensors.tsv").tolist() == [[1, 0], [0, 1]]
    assert (folder / "metadata.tsv").read_text().split() == ["5", "6"]
    assert f'"00000/{folder.name}/sprite.png"' in (tmp_path / "projector_config.pbtxt").read_text()


def test_a_script_that_never_closes_loses_nothing_and_loads_no_pytorch(tmp_path):
    program = """import os, sys, rushlight.utils.tensorboard as board
board.SummaryWriter(comment="-mine").add_scalar("loaded", "torch" in sys.modules, 1)
os._exit(0)"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    (run,) = tmp_path.glob("runs/*-mine")
    assert curve(run, "loaded") == [(1, 0)]
