std_msgs/Header header  # stamp: that of the frame
uint64 attempt  # the LocateObject request that this track began with
float64 x  # the object's centre, in pixels
float64 y
float64 angle  # radians turned since the reference image, clockwise on screen, not wrapped
bool visible  # false: the object is lost, and the other fields hold its last known pose
float64 depth  # metres along the optical axis, to the object's visible surface; 0: unknown
float32[] image_features  # what camera.encoder makes of the frame; empty where there is none
bool repeated  # the image is the same as the one before, to the last bit
