# HuDOR's learner, tuned. At 50 steps an episode it has 3-step returns and a discount of 0.99.
_target_: rl_robot.learners.actor_critic.ActorCritic
search_episodes: 0
anchor: 0.0
hidden: 64
batch_size: 64
updates_per_episode: 100
critic_lr: 1.0e-3
actor_lr: 1.0e-4
tau: 0.01
lookahead_episodes: 0.06
horizon_episodes: 2.0
warm_up_episodes: 20
actor_every: 4
layer_norm: false
pessimistic: true
smoothing: 0.1
reward_scale: 10.0
