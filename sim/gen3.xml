<!-- Kinova Gen3 7-DoF. Joint origins, limits and inertias are the maker's published figures. -->
<mujoco model="gen3">
  <include file="arm_defaults.xml"/>
  <worldbody>
    <body name="base_link">
      <geom class="dark" type="cylinder" size="0.052" fromto="0 0 0 0 0 0.03"/>
      <geom type="cylinder" size="0.046" fromto="0 0 0.03 0 0 0.15643"/>
      <body name="shoulder_link" pos="0 0 0.15643" euler="180 0 0" gravcomp="1">
        <inertial mass="1.3773" pos="-0.000023 -0.010364 -0.07336" fullinertia="0.00457 0.004831 0.001409 1e-6 2e-6 0.000448"/>
        <joint name="joint_1"/>
        <geom class="dark" type="cylinder" size="0.047" fromto="0 0 0.004 0 0 -0.008"/>
        <geom size="0.045" fromto="0 0 -0.04 0 -0.015 -0.125"/>
        <body name="half_arm_1_link" pos="0 0.005375 -0.12838" euler="90 0 0" gravcomp="1">
          <inertial mass="1.1636" pos="-0.000044 -0.09958 -0.013278" fullinertia="0.011088 0.001072 0.011255 5e-6 0 -0.000691"/>
          <joint name="joint_2" range="-128.34 128.34"/>
          <geom class="dark" type="cylinder" size="0.04" fromto="0 0 0.066 0 0 -0.066"/>
          <geom size="0.043" fromto="0 0 -0.02 0 -0.19 -0.006375"/>
          <body name="half_arm_2_link" pos="0 -0.21038 -0.006375" euler="-90 0 0" gravcomp="1">
            <inertial mass="1.1636" pos="-0.000044 -0.006641 -0.117892" fullinertia="0.010932 0.011127 0.001043 0 -7e-6 0.000606"/>
            <joint name="joint_3"/>
            <geom class="dark" type="cylinder" size="0.045" fromto="0 0 0.006 0 0 -0.006"/>
            <geom size="0.043" fromto="0 0 -0.02 0 -0.012 -0.21"/>
            <body name="forearm_link" pos="0 0.006375 -0.21038" euler="90 0 0" gravcomp="1">
              <inertial mass="0.9302" pos="-0.000018 -0.075478 -0.015006" fullinertia="0.008147 0.000631 0.008316 -1e-6 0 -0.0005"/>
              <joint name="joint_4" range="-147.25 147.25"/>
              <geom class="dark" type="cylinder" size="0.039" fromto="0 0 0.062 0 0 -0.06"/>
              <geom size="0.037" fromto="0 0 -0.02 0 -0.19 -0.006375"/>
              <body name="spherical_wrist_1_link" pos="0 -0.20843 -0.006375" euler="-90 0 0" gravcomp="1">
                <inertial mass="0.6781" pos="0.000001 -0.009432 -0.063883" fullinertia="0.001596 0.001607 0.000399 0 0 0.000256"/>
                <joint name="joint_5"/>
                <geom class="dark" type="cylinder" size="0.038" fromto="0 0 0.006 0 0 -0.006"/>
                <geom size="0.035" fromto="0 0 -0.02 0 -0.012 -0.105"/>
                <body name="spherical_wrist_2_link" pos="0 0.00017505 -0.10593" euler="90 0 0" gravcomp="1">
                  <inertial mass="0.6781" pos="0.000001 -0.045483 -0.00965" fullinertia="0.001641 0.00041 0.001641 0 0 -0.000278"/>
                  <joint name="joint_6" range="-119.75 119.75"/>
                  <geom class="dark" type="cylinder" size="0.031" fromto="0 0 0.052 0 0 -0.052"/>
                  <geom size="0.035" fromto="0 0 -0.012 0 -0.09 0"/>
                  <body name="bracelet_link" pos="0 -0.10593 -0.00017505" euler="-90 0 0" gravcomp="1">
                    <inertial mass="0.5" pos="0.000281 0.011402 -0.029798" fullinertia="0.000587 0.000369 0.000609 3e-6 3e-6 -0.000118"/>
                    <joint name="joint_7"/>
                    <geom type="cylinder" size="0.037" fromto="0 0 0 0 0 -0.0615"/>
                    <geom class="dark" type="box" size="0.045 0.012 0.012" pos="0 -0.054 -0.048"/>
                    <site name="flange" pos="0 0 -0.061525" euler="180 0 0"/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
