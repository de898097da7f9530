# @package _global_
# A real arm has no default workspace, starts slow, and waits for its operator.
robot:
  driver: kinova
  speed: 0.25
operator: true
eval:
  final_episodes: 0
