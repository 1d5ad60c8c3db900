"""Encodes a team's observations: images go through convolutions, other columns pass unchanged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import paddle
from paddle import Tensor

from oarlock.envs import Team
from oarlock.envs.team import Image
from oarlock.models.base import Model
from oarlock.models.conv import Convolutions, Frames, convolve
from oarlock.models.mlp import add_weight, traceable


def encoded(team: Team, features: int) -> Team:
    """The team after encoding: each image becomes ``features`` columns, placed after the rest."""
    sizes = [*team.obs_sizes]
    for image in team.images:
        sizes[image.agent] += features - (image.columns.stop - image.start)
    return replace(team, obs_sizes=(*sizes,), frame_shape=None, images=())


class Encoder(Model):
    """Turns joint rows of ``team`` into those of ``encoded(team, features)``.

    Columns past the observations, such as the env's state, stay last. Agents with the same entry in
    ``weight_sets`` share their convolutions, and each parameter's first axis runs over the sets.
    """

    compiles = True

    def __init__(
        self,
        team: Team,
        convolutions: Convolutions | None,
        features: int,
        weight_sets: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.team, self.features = team, features
        self.kinds: dict[str, Frames] = {}  # keyed by the image's index within its agent, and shape
        self._batches: dict[tuple[str, int, bool], list[Image]] = {}  # images that share weights
        for image in team.images:
            place = [each for each in team.images if each.agent == image.agent].index(image)
            name = f"image_{place}_{'x'.join(map(str, image.shape))}"
            key = (name, weight_sets[image.agent], image.is_bytes)
            self._batches.setdefault(key, []).append(image)
            if name not in self.kinds:
                kind = self.kinds[name] = Frames(image.shape, convolutions, features)
                sets = [kind.initial_weights(rng) for _ in range(max(weight_sets) + 1)]
                for part in sets[0]:
                    add_weight(self, f"{name}_{part}", np.stack([each[part] for each in sets]))

    def forward(self, obs: Tensor) -> Tensor:
        team = self.team
        features: dict[Image, Tensor] = {}
        for (name, weight_set, is_bytes), images in self._batches.items():
            kind, starts = (
                self.kinds[name],
                [team.obs_slices[x.agent].start + x.start for x in images],
            )
            frames = [obs[:, start : start + int(np.prod(kind.shape))] for start in starts]
            weights = [
                traceable(weight)[weight_set]
                for key, weight in self._parameters.items()
                if key.startswith(f"{name}_")
            ]
            batch = kind.channels_first(paddle.concat(frames) if len(frames) > 1 else frames[0])
            mean, scale = paddle.zeros(kind.geometry.frame_shape), 1 / 255 if is_bytes else 1.0
            rows = convolve(kind.geometry, weights, batch.detach(), mean, scale)
            rows = rows.reshape([len(images), -1, self.features])
            features |= {image: rows[index] for index, image in enumerate(images)}

        parts = []
        for agent, own in enumerate(team.obs_slices):
            images = [image for image in team.images if image.agent == agent]
            edges = [own.start + at for x in images for at in (x.start, x.columns.stop)]
            edges = [own.start, *edges, own.stop]
            parts += [obs[:, a:b] for a, b in zip(edges[::2], edges[1::2], strict=True) if b > a]
            parts += [features[image] for image in images]
        rest = [obs[:, team.obs_size :]] if obs.shape[1] > team.obs_size else []
        return paddle.concat([*parts, *rest], axis=1)
