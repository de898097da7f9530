"""Losses and updates. A learner steps no environment and touches no file."""
