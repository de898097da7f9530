<!-- A scene for task=own: what stands on the table, in the arm's base frame. -->
<mujoco>
  <worldbody>
    <geom name="tray" type="box" size="0.05 0.05 0.01" pos="0.45 0.1 0.01" rgba="0.25 0.3 0.55 1"/>
    <body name="object" pos="0.45 -0.07 0.025">
      <freejoint/>
      <geom type="cylinder" size="0.022 0.025" mass="0.1" friction="0.6" condim="4"
            solref="0.008 1" solimp="0.97 0.995 0.001" rgba="0.15 0.65 0.25 1"/>
    </body>
  </worldbody>
</mujoco>
