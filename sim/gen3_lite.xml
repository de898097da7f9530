<!-- Kinova Gen3 Lite. Joint origins, limits and masses are the maker's published figures. -->
<mujoco model="gen3_lite">
  <include file="arm_defaults.xml"/>
  <worldbody>
    <body name="base_link">
      <geom class="dark" type="cylinder" size="0.05" fromto="0 0 0 0 0 0.12825"/>
      <body name="shoulder_link" pos="0 0 0.12825" gravcomp="1">
        <joint name="joint_1" range="-153.55 153.55"/>
        <geom size="0.04" fromto="0 0 0.03 0 0.01 0.115" mass="0.9597"/>
        <body name="arm_link" pos="0 -0.03 0.115" euler="90 0 0" gravcomp="1">
          <joint name="joint_2" range="-149.54 149.54"/>
          <geom class="dark" type="cylinder" size="0.036" fromto="0 0 -0.07 0 0 0.075"/>
          <geom size="0.033" fromto="0 0 0.04 0 0.28 0.04" mass="1.1776"/>
          <body name="forearm_link" pos="0 0.28 0" euler="-180 0 0" gravcomp="1">
            <joint name="joint_3" range="-149.54 149.54"/>
            <geom class="dark" type="cylinder" size="0.034" fromto="0 0 -0.075 0 0 0.058"/>
            <geom size="0.032" fromto="0 0 0.025 0 -0.13 0.02" mass="0.5977"/>
            <body name="lower_wrist_link" pos="0 -0.14 0.02" euler="90 0 0" gravcomp="1">
              <joint name="joint_4" range="-148.97 148.97"/>
              <geom size="0.031" fromto="0 0 0.02 0 0 0.105" mass="0.5269"/>
              <body name="upper_wrist_link" pos="0.0285 0 0.105" euler="0 90 0" gravcomp="1">
                <joint name="joint_5" range="-144.96 144.96"/>
                <geom class="dark" type="cylinder" size="0.028" fromto="0 0 -0.062 0 0 0.062"/>
                <geom size="0.031" fromto="0 0 0.0285 -0.085 0 0.0285" mass="0.581"/>
                <body name="end_effector_link" pos="-0.105 0 0.0285" euler="0 -90 0" gravcomp="1">
                  <joint name="joint_6" range="-148.97 148.97"/>
                  <geom type="cylinder" size="0.032" fromto="0 0 -0.01 0 0 0.001" mass="0.01"/>
                  <site name="flange" euler="0 0 90"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
