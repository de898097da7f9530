# @package _global_
safety:
  workspace_min_m: [0.2, -0.35, 0.0]
  workspace_max_m: [0.65, 0.35, 0.4]
  table_height_m: 0.0
