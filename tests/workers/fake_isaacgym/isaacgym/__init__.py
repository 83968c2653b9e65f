"""A fake of Isaac Gym Preview 4, for Python 3.8. Its physics is MuJoCo 3, one model a world, built from the URDFs.

It keeps what a bridge can get wrong: xyzw, flat float32 tensors, links and joints in its own order, tensors that change
only when refreshed, links that lag a reset, forces that last a step, mean friction, and the order of calls.
"""

import sys

if "torch" in sys.modules:
    raise ImportError("PyTorch was imported before isaacgym modules.  Please import PyTorch after isaacgym modules.")
