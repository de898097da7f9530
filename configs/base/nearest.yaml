_target_: rl_robot.policies.nearest.Nearest
features: object
retarget: true
