std_msgs/Header header  # stamp: that of the driver's joint state
float64[] joint_position  # radians, the arm's joints in order; continuous joints never jump
float64[] joint_effort  # Nm; 0 where the driver reports none
float64[7] tool_pose  # xyz in metres in the base frame, then quaternion xyzw
float64 gripper  # opening, from 0 (closed) to 1 (open)
bool at_home
string stop_reason  # why the arm refuses to move; empty when it will

# The last command taken, and what the safety envelope made of it.
uint64 attempt
uint32 tick
float64[8] executed  # tool pose, then gripper
