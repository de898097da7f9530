# @package _global_
env: cue_recall
task:
  name: cue_recall
  scene:
    _target_: rl_robot.sim.recall.CueRecall
    delay: 6
