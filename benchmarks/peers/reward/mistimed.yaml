_target_: benchmarks.peers.mistimed.Mistimed
name: object_ot
pace: 1.0
pause_steps: 0
