"""Grasp synthesis: first guesses from geometry and from a person's hands, their fit, and the forces they can apply."""
