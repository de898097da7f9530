# HuDOR's method, for comparison.
reward: distance
explorer: ou
learner: hudor
