"""The cell file, the robots' description, their kinematics and their collision model."""
