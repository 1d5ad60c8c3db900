"""Keys that several unrelated configs have, each with its bounds and its meaning."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from oarlock.config.values import Count, Number, ScheduleSpec, largest_value

FALLING_RATE = {"start": 1e-3, "end": 0.0}
#: The small network that a lone agent's large frames get by default.
FRAME_NETWORK = {
    "convolutions": [[16, 8, 4], [32, 4, 2]],
    "hidden": [256],
    "normalise_features": True,
    "frame_scale": 32.0,
}


def _probability(spec: Any) -> Any:
    if spec is not None and largest_value(spec) > 1:
        raise ValueError("should be at most 1: it is the chance of a random action")
    return spec


Epsilon = Annotated[
    ScheduleSpec | None,
    AfterValidator(_probability),
    Field(
        description="schedule: the probability of a random action. By default it falls from 1 to "
        "0.05 over a fifth of the run"
    ),
]
Widths = list[Annotated[Count, Field(ge=1)]]
Gamma = Annotated[Number, Field(ge=0, le=1, description="the discount")]
RewardScale = Annotated[
    Number,
    Field(gt=0, description="multiplies the rewards, only where normalising them is turned off"),
]
CriticLoss = Annotated[
    Literal["squared", "huber"], Field(description="the loss on the TD error: `squared` or `huber`")
]

ActorLr = Annotated[
    ScheduleSpec, Field(description="schedule: Adam's learning rate for the actors")
]
CriticLr = Annotated[
    ScheduleSpec, Field(description="schedule: Adam's learning rate for the critics")
]
MaxGradNorm = Annotated[
    Annotated[Number, Field(gt=0)] | None,
    Field(description="clips the gradient of each agent's actor, and of its critics"),
]

CriticHidden = Annotated[
    Widths | None,
    Field(description="the widths of the critics' hidden layers; by default, as `hidden`"),
]
PolicyFreq = Annotated[
    Count, Field(ge=1, description="critic updates for each update of the actors")
]
CriticNorm = Annotated[
    Literal["layer"] | None,
    Field(
        description="`layer` normalises the critics' hidden layers, which bounds the values of "
        "actions that were never tried"
    ),
]
CriticKind = Annotated[
    Literal["joint", "pooled"],
    Field(
        description="`joint`, or [`pooled`](algorithms.md#large-teams), whose weights do not grow "
        "with the team"
    ),
]
ShareActor = Annotated[
    bool,
    Field(
        description="homogeneous agents share one actor. They have the same spaces and bounds, "
        "and names that differ only in a trailing number"
    ),
]

Recurrent = Annotated[
    Count,
    Field(
        ge=0,
        description="the width of a GRU before the last layer; 0 for a policy that is not "
        "[recurrent](algorithms.md#memory)",
    ),
]
SequenceSteps = Annotated[
    Count,
    Field(
        ge=1,
        le=256,
        description="with `recurrent` or `td_lambda`: the length of the sequences for "
        "backpropagation through time; at most 256",
    ),
]

FrameScale = Annotated[Number, Field(gt=0, description="frames are divided by this")]
NormaliseFeatures = Annotated[
    bool,
    Field(
        description="for frames: standardises the first dense layer's outputs within each frame, "
        "which keeps high learning rates stable"
    ),
]

ClipRange = Annotated[
    Number, Field(gt=0, description="PPO's epsilon: the probability ratio is clipped to 1 ± this")
]
Magnet = Annotated[
    Number,
    Field(
        ge=0,
        description="the weight of the KL divergence from a slowly moving copy of the policy, "
        "with which [self-play converges](games.md#hidden-information)",
    ),
]
MagnetTau = Annotated[
    Number, Field(gt=0, le=1, description="the Polyak coefficient of the magnet policy")
]
Barrier = Annotated[
    Number,
    Field(
        ge=0,
        description="the weight of a log barrier, which keeps each legal action's probability "
        "away from 0",
    ),
]
Epochs = Annotated[Count, Field(ge=1, description="passes over each rollout")]
Minibatches = Annotated[Count, Field(ge=1, description="updates in each pass over a rollout")]
