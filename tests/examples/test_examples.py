"""The programs in examples/ run, briefly."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from tokenizers import Tokenizer

ROOT = Path(__file__).parents[2]
GPT2 = ROOT / "examples/gpt2.py"


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr()

    return run


def test_digits(example, tmp_path):
    output = example("digits.py", "--epochs", 2, "--out", tmp_path)
    assert float(re.search(r"accuracy ([\d.]+)%", output.out)[1]) > 85
    assert "2/2" in output.err
    assert b"accuracy/test" in next(tmp_path.glob("events.out.tfevents.*")).read_bytes()
    with Image.open(tmp_path / "curves.png") as plot:
        assert plot.size == (900, 350)


@pytest.mark.parametrize("device", ["cpu", "example"])
def test_char_transformer(example, tmp_path, device):
    (text := tmp_path / "text").write_text("déjà vu\n" * 40, encoding="utf-8-sig", newline="\r\n")
    sizes = "--steps 30 --batch-size 4 --context 8 --width 32 --layers 1 --sample 12".split()
    heading, *steps, sample = example("char_transformer.py", text, "--device", device, *sizes).out.split("\n", 3)
    first, last = (float(step.rpartition(" ")[2]) for step in steps)
    assert heading.startswith("320 characters")
    assert last < first / 4
    assert len(sample) == 14
    assert set(sample) <= set("déjà vu\n")


@pytest.mark.parametrize(
    ("content", "message"), [(b"short", "has 5 characters"), (b"\xff" * 999, "as UTF-8")], ids=repr
)
def test_char_transformer_names_what_is_wrong_with_a_file(example, tmp_path, capsys, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(SystemExit):
        example("char_transformer.py", tmp_path / "text")
    assert message in capsys.readouterr().err


@pytest.fixture
def tiny_gpt2(tmp_path):
    """A folder like those on the hub, with random weights."""
    words, width = 64, 16
    config = {"n_embd": width, "n_head": 2, "n_layer": 2, "n_positions": 32, "vocab_size": words}
    (tmp_path / "config.json").write_text(json.dumps({**config, "layer_norm_epsilon": 1e-5}))
    vocabulary = {"type": "WordLevel", "vocab": {f"w{at}": at for at in range(words)}, "unk_token": "w0"}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": vocabulary,
    }
    Tokenizer.from_str(json.dumps(tokenizer)).save(tmp_path / "tokenizer.json")
    layers = {"ln_1": [1], "ln_2": [1], "attn.c_attn": [1, 3], "attn.c_proj": [1, 1], "mlp.c_fc": [1, 4]}
    layers = {f"h.{at}.{name}": sizes for at in (0, 1) for name, sizes in {**layers, "mlp.c_proj": [4, 1]}.items()}
    shapes = {"wte.weight": [words, width], "wpe.weight": [32, width], "h.0.attn.bias": [1, 1, 32, 32]}
    for name, sizes in {**layers, "ln_f": [1]}.items():
        shapes |= {f"{name}.weight": [size * width for size in sizes], f"{name}.bias": [sizes[-1] * width]}
    noise = np.random.default_rng(0)
    weights = {f"transformer.{name}": noise.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    weights |= {name: value / 10 for name, value in weights.items() if name.endswith("bias") or ".h." in name}
    save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


def test_gpt2_writes_the_same_on_both_libraries(oracle, example, tiny_gpt2):
    arguments = ["w1 w2 w3", "--model", str(tiny_gpt2), "--tokens", "20"]
    command = [sys.executable, "-m", "rushlight", "run", GPT2, *arguments]
    ours = subprocess.run(command, check=True, capture_output=True, text=True)
    assert ours.stdout == example("gpt2.py", *arguments).out
    assert "tokens/s" in ours.stderr
    tokens = [int(each) for each in ours.stdout.splitlines()[-1].split()]
    assert len(set(tokens)) > 4

    # The cache changes nothing: each token is also the likeliest after all those before it, read as one prompt.
    program = runpy.run_path(str(GPT2))
    model, _ = program["load"](str(tiny_gpt2))
    assert [next(program["generate"](model, [1, 2, 3, *tokens[:at]], 1)) for at in range(20)] == tokens
