# The learner of `train`, with its own settings under `learner`.
_target_: rl_robot.workflows.retraining.Retraining
