"""Makes the real parl 2.2.1, with its files unchanged, work on current libraries (docs/parl.md).

``hook`` finds PARL's modules, ``patches`` lists what each needs, and ``loader`` applies that.
``bases`` holds the classes that Oarlock's three layers extend; only it and ``weights`` import
Paddle.
"""

from oarlock.bridge.hook import ADD_PARL, PARL_VERSION, install

__all__ = ["ADD_PARL", "PARL_VERSION", "install"]
