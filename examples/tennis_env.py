"""Tennis: two rackets keep a ball in the air, over a net.

Written directly as a batch: every array has the copies on its first axis. In a config:

    env: {id: "tennis_env.py:Tennis", copies: 32}

The court runs from x = -1 to 1 with the net at 0. Each racket sees it mirrored, so that forward is
always towards the net, and observes the last 3 frames of 8 values: its own position and velocity,
then the ball's. Its actions are to move and, above 0.5, to jump. A ball sent over the net pays 0.1;
a drop or an out costs 0.01 and ends the episode.

The task is modelled on Unity's Tennis, but the physics differ: the scores do not compare.
"""

import numpy as np
from PIL import Image, ImageDraw

from oarlock.envs import ActionShape, EnvBatch, Observation, Step, Team

TIME_STEP = 0.08
GRAVITY = 4.0
NET_HEIGHT = 0.3
RUN_SPEED, JUMP_SPEED = 1.5, 1.2
REACH = np.array([0.1, 0.2])  # how near the ball must be to a racket, along x and y
LIFT, TARGET = 2.6, 0.6  # a still racket sends the ball up at this speed, to come down at this x
FRAMES = 3
X, Y = 0, 1
MIRROR = np.array([[1.0, 1.0], [-1.0, 1.0]])  # [racket, axis]: the court as each racket sees it


class Tennis(EnvBatch):
    team = Team(("left", "right"), (8 * FRAMES,) * 2, (ActionShape(2),) * 2)
    frames_per_second = 1 / TIME_STEP

    def __init__(self, copies: int = 1, max_steps: int = 400) -> None:
        self.copies, self.max_steps = copies, max_steps
        # [copies, racket, axis], each in its own view of the court.
        self.racket, self.racket_velocity = np.zeros((2, copies, 2, 2))
        # [copies, axis], in the left racket's view.
        self.ball, self.ball_velocity = np.zeros((2, copies, 2))
        self.hitter = np.zeros((copies, 2), bool)  # who touched the ball last
        self.frames = np.zeros((copies, 2, FRAMES, 8), np.float32)
        self.steps = np.zeros(copies, int)

    def reset(self, seed: int) -> Observation:
        self.rng = np.random.default_rng(seed)
        self._serve(np.ones(self.copies, bool))
        return self._observe()

    def step(self, action: np.ndarray) -> Step:
        self._move_rackets(action.reshape(self.copies, 2, 2).clip(-1, 1))
        side_before = self._side()
        self.ball_velocity[:, Y] -= GRAVITY * TIME_STEP
        self.ball += self.ball_velocity * TIME_STEP
        crossed = self._side() != side_before  # [copies, racket], like the three below
        netted = crossed & (self.ball[:, Y, None] < NET_HEIGHT)
        reward = 0.1 * (crossed & ~netted & self.hitter)
        self._strike()

        out = netted | (np.abs(self.ball[:, X, None]) > 1)
        dropped = self.ball[:, Y, None] < 0
        fault = np.where(out, self.hitter, dropped & self._side())
        reward -= 0.01 * fault
        terminated = out | dropped
        self.steps += 1
        ended = terminated[:, 0] | (self.steps >= self.max_steps)  # a time limit only ends it

        # What the action led to is kept before the copies that ended are served again.
        self.frames[:, :, :-1] = self.frames[:, :, 1:]
        self.frames[:, :, -1] = self._frame()
        final = self._observe(~terminated)
        if ended.any():
            self._serve(ended)
        measures = {"crossings": (crossed & ~netted).any(axis=1)}  # for `oarlock eval` to count
        reward = reward.astype(np.float32)
        return Step(self._observe(), reward, terminated, ended, final, measures=measures)

    def render(self) -> np.ndarray:
        """The first copy's court, from the side."""
        image = Image.new("RGB", (1440, 960), "white")
        pen = ImageDraw.Draw(image)

        def pixel(x: float, y: float) -> tuple[float, float]:
            return 720 + 600 * x, 880 - 600 * y

        pen.line([pixel(-1, 0), pixel(1, 0)], "#555555", 9)
        pen.line([pixel(0, 0), pixel(0, NET_HEIGHT)], "#555555", 9)
        for (x, y), colour in zip(self.racket[0] * MIRROR, ("#0072B2", "#D55E00"), strict=True):
            corners = [pixel(x - REACH[X], y + REACH[Y]), pixel(x + REACH[X], y)]
            pen.rounded_rectangle(corners, 18, colour)
        pen.circle(pixel(*self.ball[0]), 20, "#009E73")
        return np.asarray(image.reduce(3))

    def _move_rackets(self, action: np.ndarray) -> None:
        position, velocity = self.racket, self.racket_velocity
        standing = position[..., Y] == 0
        falling = velocity[..., Y] - GRAVITY * TIME_STEP
        velocity[..., X] = RUN_SPEED * action[..., 0]
        velocity[..., Y] = np.where(standing, JUMP_SPEED * (action[..., 1] > 0.5), falling)
        free = position + velocity * TIME_STEP
        position[:] = free.clip([-1, 0], [-REACH[X], np.inf])
        velocity[position != free] = 0

    def _strike(self) -> None:
        """Returns a falling ball that is in reach. Where it meets the racket aims the shot."""
        offset = self.ball[:, None] * MIRROR - self.racket
        hit = (np.abs(offset) < REACH).all(axis=2) & (self.ball_velocity[:, Y, None] < 0)
        copy, racket = np.nonzero(hit)
        aim = TARGET + offset[copy, racket, X]
        shot = 0.15 * self.racket_velocity[copy, racket]
        shot[:, X] += (aim - self.racket[copy, racket, X]) / (2 * LIFT / GRAVITY)
        shot[:, Y] += LIFT
        self.ball_velocity[copy] = shot * MIRROR[racket]
        self.ball[copy, Y] = self.ball[copy, Y].clip(min=0)
        self.hitter[copy] = hit[copy]

    def _serve(self, which: np.ndarray) -> None:
        """Drops a new ball on either side, in the copies ``which`` [copies] bool."""
        count = np.count_nonzero(which)
        self.racket[which] = self.racket_velocity[which] = self.ball_velocity[which] = 0
        self.racket[which, :, X] = self.rng.uniform(-1, -REACH[X], (count, 2))
        self.ball[which, X] = self.rng.uniform(0.35, 0.85, count) * self.rng.choice([-1, 1], count)
        self.ball[which, Y] = 1
        self.hitter[which] = False
        self.steps[which] = 0
        self.frames[which] = self._frame()[which, :, None]

    def _side(self) -> np.ndarray:
        """[copies, racket] bool: in whose half the ball is."""
        return (self.ball[:, X, None] < 0) == [True, False]

    def _frame(self) -> np.ndarray:
        ball, ball_velocity = self.ball[:, None] * MIRROR, self.ball_velocity[:, None] * MIRROR
        return np.concatenate([self.racket, self.racket_velocity, ball, ball_velocity], axis=2)

    def _observe(self, alive: np.ndarray | None = None) -> Observation:
        """A new array each time, since the caller keeps it. Absent agents' columns are zero."""
        frames = self.frames.copy() if alive is None else self.frames * alive[..., None, None]
        return Observation(frames.reshape(self.copies, -1), alive)
