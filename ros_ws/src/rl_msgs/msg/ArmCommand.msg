# One control period of motion. The arm node limits it, and stops unless another follows.
uint8 MOVE=0  # towards tool_pose
uint8 HOME=1  # towards the home joint angles
uint8 HOLD=2  # come to rest

std_msgs/Header header  # stamp: when the tick was due. A command older than a period is dropped
uint32 episode
uint64 attempt  # grows with every reset; commands older than the last (attempt, tick) are dropped
uint32 tick
uint8 mode
float64[7] tool_pose  # xyz in metres in the base frame, then quaternion xyzw
float64 gripper  # opening, from 0 (closed) to 1 (open)
builtin_interfaces/Time frame_stamp  # the frame that the sender saw, kept for the episode's video
