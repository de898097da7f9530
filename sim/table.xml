<!-- The table and its light. The arm's base is at the origin, on the table top.
     Shadows, reflections and multisampling are off, since they dominate software rendering. -->
<mujoco model="table">
  <option timestep="0.004" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <visual>
    <quality shadowsize="0" offsamples="0" numslices="10" numstacks="4" numquads="1"/>
    <headlight ambient="0.38 0.38 0.38" diffuse="0.15 0.15 0.15" specular="0 0 0"/>
  </visual>
  <worldbody>
    <light directional="true" pos="1 0 2" dir="-0.25 0.3 -1" diffuse="0.6 0.6 0.6" specular="0 0 0" castshadow="false"/>
    <geom name="table" type="plane" size="1.5 1.5 3" rgba="0.68 0.6 0.48 1" friction="0.1" solref="0.008 1" solimp="0.97 0.995 0.001"/>
  </worldbody>
</mujoco>
