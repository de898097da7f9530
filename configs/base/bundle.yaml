# What base=RUN chooses. The policy itself travels with the run's demonstration.
_target_: rl_robot.policies.stored.Stored
digest: ""
