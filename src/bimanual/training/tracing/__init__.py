"""The search for a motion that was captured with a person's fingertips: the robots trace what those did."""
