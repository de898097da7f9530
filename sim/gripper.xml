<!-- Robotiq 2F-85, from the maker's published figures: 85 mm open, 0.8 rad to close.
     Equality constraints stand in for the linkage that keeps the pads parallel. -->
<mujoco model="gripper">
  <default>
    <joint armature="0.01" damping="0.05"/>
    <geom rgba="0.12 0.12 0.13 1" type="box" contype="1" conaffinity="0" mass="0.04"/>
    <equality solref="0.01 1" solimp="0.99 0.999 0.001"/>
    <default class="link">
      <geom type="capsule" size="0.008" fromto="0 0 0 0.03716 0 0.04342"/>
    </default>
    <default class="finger">
      <geom size="0.006 0.009 0.013" pos="-0.01 0 0.005" euler="0 -49 0"/>
    </default>
    <default class="pad">
      <geom size="0.00375 0.011 0.01875" pos="-0.02151 0 0.03225" rgba="0.45 0.46 0.48 1"
            friction="1 0.01 0.0001" condim="4"/>
    </default>
  </default>
  <worldbody>
    <body name="base" gravcomp="1">
      <geom name="base" type="cylinder" size="0.0375" fromto="0 0 0 0 0 0.045" mass="0.641"/>
      <geom size="0.036 0.02 0.015" pos="0 0 0.058"/>
      <body name="left_knuckle" pos="0.0306 0 0.0549" gravcomp="1">
        <joint name="knuckle" axis="0 -1 0" range="0 45.84"/>
        <geom class="link"/>
        <body name="left_finger" pos="0.03716 0 0.04342" gravcomp="1">
          <joint name="left_finger" axis="0 1 0"/>
          <geom class="finger"/>
          <geom name="left_pad" class="pad"/>
        </body>
      </body>
      <body name="right_knuckle" pos="-0.0306 0 0.0549" quat="0 0 0 1" gravcomp="1">
        <joint name="right_knuckle" axis="0 -1 0"/>
        <geom class="link"/>
        <body name="right_finger" pos="0.03716 0 0.04342" gravcomp="1">
          <joint name="right_finger" axis="0 1 0"/>
          <geom class="finger"/>
          <geom name="right_pad" class="pad"/>
        </body>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="right_knuckle" joint2="knuckle"/>
    <joint joint1="left_finger" joint2="knuckle"/>
    <joint joint1="right_finger" joint2="right_knuckle"/>
  </equality>
  <actuator>
    <position name="knuckle" joint="knuckle" kp="40" kv="1" forcerange="-2 2"/>
  </actuator>
</mujoco>
