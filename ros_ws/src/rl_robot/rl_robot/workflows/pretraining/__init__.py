"""The methods of `pretrain`, which learn in simulation."""
