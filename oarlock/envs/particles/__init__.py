"""mpe2's particle world, rewritten to step all copies at once."""

from collections.abc import Callable

from oarlock.envs.particles.adversary import Adversary
from oarlock.envs.particles.batch import ParticleBatch
from oarlock.envs.particles.crypto import Crypto
from oarlock.envs.particles.push import Push
from oarlock.envs.particles.reference import Reference
from oarlock.envs.particles.simple import Simple
from oarlock.envs.particles.speaker_listener import SpeakerListener
from oarlock.envs.particles.spread import Spread
from oarlock.envs.particles.tag import Tag
from oarlock.envs.particles.world import Scenario
from oarlock.envs.particles.world_comm import WorldComm

# A scenario's parameters are the options of mpe2 that it covers, under mpe2's names.
SCENARIOS: dict[str, Callable[..., Scenario]] = {
    "simple": Simple,
    "simple_adversary": Adversary,
    "simple_crypto": Crypto,
    "simple_push": Push,
    "simple_reference": Reference,
    "simple_speaker_listener": SpeakerListener,
    "simple_spread": Spread,
    "simple_tag": Tag,
    "simple_world_comm": WorldComm,
}
# The scenarios that also support the options in ``Sight``.
LIMITED_SIGHT = ("simple_adversary", "simple_push", "simple_spread", "simple_tag")

__all__ = ["LIMITED_SIGHT", "SCENARIOS", "ParticleBatch"]
