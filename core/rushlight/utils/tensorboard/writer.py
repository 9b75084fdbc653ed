"""Writes event files with tensorboardX's encoders.

Its own writer is passed over: that one rewrites tags, and its `flush` leaves events in a queue.
"""

from __future__ import annotations

import itertools
import os
import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self
from urllib.parse import quote

import numpy as np

from rushlight._tensor import Tensor
from rushlight.utils.tensorboard._encoding import animation, as_array, as_pixels, library, sound

__all__ = ["SummaryWriter"]

_summary = library("summary")
_Event = library("proto.event_pb2").Event

_POSITIVE_EDGES = (1e-12 * 1.1 ** np.arange(774)).tolist()  # TensorFlow's buckets, up to 1e20

_serials = itertools.count()


class SummaryWriter:
    """Logs to a directory, by default a new one under `runs/`.

    An event is in its file when the call returns, so `max_queue` and `flush_secs` change nothing. With `purge_step`,
    TensorBoard hides what earlier runs have logged from that step on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = log_dir or os.path.join(
            "runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        )
        if "://" in os.fspath(self.log_dir):
            raise NotImplementedError(f"SummaryWriter writes to a local directory, not to {self.log_dir}")
        self.max_queue, self.flush_secs, self.filename_suffix = max_queue, flush_secs, filename_suffix
        self.default_bins = [*(-edge for edge in reversed(_POSITIVE_EDGES)), 0, *_POSITIVE_EDGES]
        self._directory = Path(self.log_dir).absolute()
        self._files: dict[str, Any] = {}
        """By run: a subdirectory, or the empty string for the directory itself."""
        self._file("")
        if purge_step is not None:
            self._write(purge_step, None, session_log={"status": "START"})

    def _file(self, run: str) -> Any:
        if run not in self._files:
            (directory := self._directory / run).mkdir(parents=True, exist_ok=True)
            suffix = f".{os.getpid()}.{next(_serials)}{self.filename_suffix}"  # the rest is unique only to the second
            self._files[run] = library("event_file_writer").EventsWriter(str(directory / "events"), suffix)
            self._files[run].flush()
        return self._files[run]

    def _write(self, step: Any, walltime: float | None, run: str = "", **content: Any) -> None:
        file = self._file(run)
        file.write_event(
            _Event(wall_time=time.time() if walltime is None else walltime, step=int(step or 0), **content)
        )
        file.flush()

    def _write_value(self, tag: str, step: Any, walltime: float | None, run: str = "", **content: Any) -> None:
        self._write(step, walltime, run, summary={"value": [{"tag": tag, **content}]})

    def _write_retagged(self, tag: str, step: Any, walltime: float | None, summary: Any) -> None:
        summary.value[0].tag = tag
        self._write(step, walltime, summary=summary)

    def get_logdir(self) -> str | os.PathLike[str]:
        """The directory."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a point of a curve: in float32 or, as a tensor of the `new_style`, optionally in float64."""
        number = _number(tag, scalar_value)
        if not new_style:
            return self._write_value(tag, global_step, walltime, simple_value=number)
        kind = "double" if double_precision else "float"
        tensor = {"dtype": f"DT_{kind.upper()}", f"{kind}_val": [number]}
        metadata = {"plugin_data": {"plugin_name": "scalars"}}
        return self._write_value(tag, global_step, walltime, tensor=tensor, metadata=metadata)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a point of several curves in one chart. Each is a run of its own."""
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._write_value(main_tag, global_step, walltime, run, simple_value=_number(tag, value))

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Log settings and what they achieved, as a run of its own. A domain lists the values a setting may have."""
        if not isinstance(hparam_dict, dict) or not isinstance(metric_dict, dict):
            raise TypeError("hparam_dict and metric_dict should be dictionary.")
        settings = {name: _setting(name, value) for name, value in hparam_dict.items()}
        run = run_name or str(time.time())
        experiment, *session = _summary.hparams(settings, metric_dict)
        _declare_domains(experiment, hparam_domain_discrete or {})
        for summary in (experiment, *session):
            self._write(global_step, None, run, summary=summary)
        for tag, value in metric_dict.items():
            self._write_value(tag, global_step, None, run, simple_value=_number(tag, value))
        self._files.pop(run).close()

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log how values are distributed. `bins` may be anything that `numpy.histogram` takes."""
        edges = self.default_bins if isinstance(bins, str) and bins == "tensorflow" else bins
        histogram = _summary.make_histogram(as_array(values).astype(float), edges, max_bins)
        self._write_value(tag, global_step, walltime, histo=histogram)

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: float,
        sum: float,
        sum_squares: float,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a histogram that has been counted already."""
        if len(bucket_limits) != len(bucket_counts):
            raise ValueError(f"len(bucket_limits) != len(bucket_counts): {len(bucket_limits)} and {len(bucket_counts)}")
        fields = (as_array(each).tolist() for each in (min, max, num, sum, sum_squares, bucket_limits, bucket_counts))
        self._write_retagged(tag, global_step, walltime, _summary.histogram_raw(tag, *fields))

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log a picture of bytes, or of intensities from 0 to 1."""
        summary = _summary.image(tag, as_pixels(img_tensor), dataformats=dataformats)
        self._write_retagged(tag, global_step, walltime, summary)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of pictures as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: str | Sequence[str] | None = None,
    ) -> None:
        """Log a picture with rectangles, each a row of left, top, right and bottom."""
        names = [labels] if isinstance(labels, str) else labels
        summary = _summary.image_boxes(tag, as_pixels(img_tensor), as_array(box_tensor), rescale, dataformats, names)
        self._write_retagged(tag, global_step, walltime, summary)

    def add_figure(
        self, tag: str, figure: Any, global_step: int | None = None, close: bool = True, walltime: float | None = None
    ) -> None:
        """Log a figure of matplotlib's, or a list of them."""
        pixels = library("utils").figure_to_image(figure, close)
        self.add_image(tag, pixels, global_step, walltime, "NCHW" if isinstance(figure, list) else "CHW")

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: int | None = None, fps: float = 4, walltime: float | None = None
    ) -> None:
        """Log a batch of videos, of shape (N, T, C, H, W)."""
        self._write_value(tag, global_step, walltime, image=animation(vid_tensor, fps))

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Log a sound of one channel, with samples from -1 to 1."""
        self._write_value(tag, global_step, walltime, audio=sound(snd_tensor, sample_rate))

    def add_text(
        self, tag: str, text_string: str, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        """Log a text, which TensorBoard shows as Markdown."""
        self._write(global_step, walltime, summary=_summary.text(tag, text_string))

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log precision against recall, from binary labels and predicted probabilities."""
        weights = weights if weights is None else as_array(weights)
        summary = _summary.pr_curve(tag, as_array(labels), as_array(predictions), num_thresholds, weights)
        self._write(global_step, walltime, summary=summary)

    def add_custom_scalars(self, layout: Mapping[str, Any]) -> None:
        """Arrange curves in charts: `{category: {title: ["Multiline" or "Margin", tags]}}`."""
        self._write(None, None, summary=_summary.custom_scalars(layout))

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a batch of point clouds or, with `faces`, of surfaces."""
        arrays = (each if each is None else as_array(each) for each in (vertices, colors, faces))
        self._write(global_step, walltime, summary=_summary.mesh(tag, *arrays, config_dict))

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Save the rows of a matrix for the projector, optionally with a label and a square picture for each."""
        points, embedding, step = as_array(mat), library("embedding"), int(global_step or 0)
        if points.ndim != 2 or any(each is not None and len(each) != len(points) for each in (metadata, label_img)):
            raise AssertionError(f"mat should be 2D, with a row for each label and image, but has shape {points.shape}")
        name = quote(tag, safe=" ")
        folder = f"{step:05}/{name}"
        (directory := self._directory / folder).mkdir(parents=True, exist_ok=True)
        if metadata is not None:
            labels = metadata.tolist() if isinstance(metadata, Tensor) else metadata
            embedding.make_tsv(labels, str(directory), metadata_header)
        if label_img is not None:
            label_img = as_array(label_img)
            embedding.make_sprite(label_img, str(directory))
        embedding.make_mat(points, str(directory))
        embedding.append_pbtxt(metadata, label_img, str(self._directory), folder, step, name)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> NoReturn:
        """Not supported: it needs a trace."""
        raise NotImplementedError(
            "add_graph() is not supported by rushlight; add_text(tag, str(model)) logs the layers"
        )

    def flush(self) -> None:
        """Nothing is ever waiting."""

    def close(self) -> None:
        """Close the files. Logging again opens new ones."""
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _number(tag: str, value: Any) -> float:
    if (array := as_array(value)).size != 1 or array.dtype.kind in "SU":
        raise AssertionError(f"the scalar {tag!r} should be one number, but got {array.dtype} of shape {array.shape}")
    return float(array.item())


def _setting(name: str, value: Any) -> Any:
    plain = value.item() if isinstance(value, (Tensor, np.generic)) else value
    if not isinstance(plain, int | float | str | None):
        raise ValueError(f"value should be one of int, float, str, bool, or torch.Tensor, but {name!r} is {value!r}")
    return plain


def _declare_domains(experiment: Any, domains: Mapping[str, Sequence[Any]]) -> None:
    data = experiment.value[0].metadata.plugin_data
    content = library("proto.plugin_hparams_pb2").HParamsPluginData.FromString(data.content)
    for setting in content.experiment.hparam_infos:
        setting.domain_discrete.extend(domains.get(setting.name, ()))
    data.content = content.SerializeToString()
