"""The cell in MuJoCo: one world behind the drivers' topics, or many for training."""
