"""The built-in algorithms' configs. Subclass one to change a part of it.

Paddle is imported only to build, so that a bad config is refused at once.
"""

from oarlock.recipes.a2c import A2CConfig, PPOConfig
from oarlock.recipes.crossq import CrossQConfig
from oarlock.recipes.ddpg import DDPGConfig, IDDPGConfig, MADDPGConfig, MATD3Config, TD3Config
from oarlock.recipes.dqn import DQNConfig, IQLConfig, QMIXConfig, VDNConfig
from oarlock.recipes.impala import IMPALAConfig
from oarlock.recipes.mappo import IPPOConfig, MAPPOConfig
from oarlock.recipes.offline import BCConfig, TD3BCConfig
from oarlock.recipes.sac import SACConfig

# isort: split
# These come last, as they are built from the public names above.
from oarlock.recipes.happo import HAPPOConfig
from oarlock.recipes.pqn import PQNConfig
from oarlock.recipes.qplex import QPLEXConfig

__all__ = [
    "A2CConfig",
    "BCConfig",
    "CrossQConfig",
    "DDPGConfig",
    "DQNConfig",
    "HAPPOConfig",
    "IDDPGConfig",
    "IMPALAConfig",
    "IPPOConfig",
    "IQLConfig",
    "MADDPGConfig",
    "MAPPOConfig",
    "MATD3Config",
    "PPOConfig",
    "PQNConfig",
    "QMIXConfig",
    "QPLEXConfig",
    "SACConfig",
    "TD3BCConfig",
    "TD3Config",
    "VDNConfig",
]
