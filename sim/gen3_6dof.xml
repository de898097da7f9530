<!-- Kinova Gen3 6-DoF. Joint origins, limits and masses are the maker's published figures. -->
<mujoco model="gen3_6dof">
  <include file="arm_defaults.xml"/>
  <worldbody>
    <body name="base_link">
      <geom class="dark" type="cylinder" size="0.052" fromto="0 0 0 0 0 0.03"/>
      <geom type="cylinder" size="0.046" fromto="0 0 0.03 0 0 0.15643"/>
      <body name="shoulder_link" pos="0 0 0.15643" euler="-180 0 0" gravcomp="1">
        <joint name="joint_1"/>
        <geom size="0.045" fromto="0 0 -0.04 0 -0.015 -0.125" mass="1.377"/>
        <body name="bicep_link" pos="0 0.005375 -0.12838" euler="90 0 0" gravcomp="1">
          <joint name="joint_2" range="-128.34 128.34"/>
          <geom class="dark" type="cylinder" size="0.04" fromto="0 0 0.066 0 0 -0.066"/>
          <geom size="0.04" fromto="0 0 -0.03 0 -0.41 -0.03" mass="1.262"/>
          <body name="forearm_link" pos="0 -0.41 0" euler="180 0 0" gravcomp="1">
            <joint name="joint_3" range="-147.25 147.25"/>
            <geom class="dark" type="cylinder" size="0.038" fromto="0 0 0.072 0 0 -0.06"/>
            <geom size="0.037" fromto="0 0 -0.02 0 0.19 -0.006375" mass="0.93"/>
            <body name="spherical_wrist_1_link" pos="0 0.20843 -0.006375" euler="90 0 0" gravcomp="1">
              <joint name="joint_4"/>
              <geom class="dark" type="cylinder" size="0.038" fromto="0 0 0.006 0 0 -0.006"/>
              <geom size="0.035" fromto="0 0 -0.02 0 0.012 -0.105" mass="0.6781"/>
              <body name="spherical_wrist_2_link" pos="0 -0.00017505 -0.10593" euler="-90 0 0" gravcomp="1">
                <joint name="joint_5" range="-119.75 119.75"/>
                <geom class="dark" type="cylinder" size="0.031" fromto="0 0 0.052 0 0 -0.052"/>
                <geom size="0.035" fromto="0 0 -0.012 0 0.09 0" mass="0.678"/>
                <body name="bracelet_link" pos="0 0.10593 -0.00017505" euler="90 0 0" gravcomp="1">
                  <joint name="joint_6"/>
                  <geom type="cylinder" size="0.037" fromto="0 0 0 0 0 -0.0615" mass="0.5"/>
                  <site name="flange" pos="0 0 -0.061525" euler="180 0 180"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
