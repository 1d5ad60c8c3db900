"""Plays a policy with no display, and writes what happened as an MP4 or a GIF."""

import tempfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import Image

from oarlock.envs import EnvBatch
from oarlock.errors import InputError
from oarlock.extras import require
from oarlock.runs.outputs import write_output
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.player import Act, start_episodes

SHORTEST_SECONDS = 8  # by default, play episodes until the video is this long
FASTEST_GIF = 50  # frames a second: browsers slow down a GIF that asks for more


def check_path(out: Path) -> None:
    if out.suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"--out must end in .mp4 or .gif, not {out.name!r}.")
    if out.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "video", "An MP4 (unlike a GIF)")


def write_video(
    act: Act,
    envs: EnvBatch,
    out: Path,
    seed: int,
    episodes: int | None,
    seconds: float,
    fps: float | None,
) -> tuple[int, float]:
    """Writes the video. Returns its frame count and its duration in seconds."""
    fps = fps or envs.frames_per_second
    played = _play(act, envs, seed, episodes, fps * SHORTEST_SECONDS)
    frames = islice(played, max(1, round(seconds * fps)))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"video{out.suffix.lower()}")
        count = (_write_mp4 if path.suffix == ".mp4" else _write_gif)(frames, path, fps)
        write_output(out, path.read_bytes())
    return count, count / fps


def _play(
    act: Act,
    envs: EnvBatch,
    seed: int,
    episodes: int | None,
    fewest_frames: float,
) -> Iterator[np.ndarray]:
    obs, frames, ended = envs.reset(seed), 0, 0
    last: list[np.ndarray] = []
    envs.before_reset = lambda: last.extend([envs.render()] * 2)  # long enough to see who won
    while True:
        yield envs.render()
        step = envs.step(act(mask_absent(envs.team, obs)))
        yield from last
        last.clear()
        start_episodes(act, step.ended)
        obs, frames, ended = step.obs, frames + 1, ended + step.ended[0]
        if step.ended[0] and (ended >= episodes if episodes else frames >= fewest_frames):
            return


def _write_gif(frames: Iterator[np.ndarray], path: Path, fps: float) -> int:
    stride, images, count = int(np.ceil(fps / FASTEST_GIF)), [], 0
    for count, frame in enumerate(frames, 1):
        if (count - 1) % stride == 0:
            images.append(Image.fromarray(frame).quantize(method=Image.Quantize.MAXCOVERAGE))
    milliseconds = 10 * round(100 * stride / fps)  # the format counts in hundredths of a second
    images[0].save(path, save_all=True, append_images=images[1:], duration=milliseconds, loop=0)
    return count


def _write_mp4(frames: Iterator[np.ndarray], path: Path, fps: float) -> int:
    import imageio_ffmpeg

    first, count = next(frames), 0
    height, width = (side + side % 2 for side in first.shape[:2])  # H.264 wants even sides
    writer = imageio_ffmpeg.write_frames(
        str(path), (width, height), fps=fps, quality=8, macro_block_size=2, ffmpeg_log_level="error"
    )
    writer.send(None)
    try:
        for frame in chain([first], frames):
            padding = [(0, side % 2) for side in frame.shape[:2]]
            writer.send(np.ascontiguousarray(np.pad(frame, [*padding, (0, 0)], "edge")))
            count += 1
    finally:
        writer.close()
    return count
