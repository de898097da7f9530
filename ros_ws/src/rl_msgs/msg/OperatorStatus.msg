# What the operator is asked, and may decide.
string task
string phase  # such as "training 12/100"
string question  # empty while nothing waits for the operator
string reason  # why the start is delayed, if it is
string[] choices  # the decisions that Decide takes now
bool paused
float64[] place_at  # x, y and radius in pixels: where to put the object; empty if anywhere
