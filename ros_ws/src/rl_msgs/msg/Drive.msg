# The operator's hand on the controls. One that is not renewed within 0.25 s counts as let go.
bool enabled  # the dead-man switch
float64[6] twist  # along and about the base's x, y and z, each from -1 to 1
int8 gripper  # 1 opens, -1 closes, 0 leaves it
