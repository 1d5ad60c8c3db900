# HAPPO: the cheetah's two legs learn in turn (MaMuJoCo; needs the mamujoco extra)
extends: mappo-halfcheetah
algorithm: happo
