<!-- Shared by the arms. Their links touch the table and the object, and not each other. -->
<mujoco>
  <compiler angle="degree" eulerseq="XYZ"/>
  <default>
    <joint axis="0 0 1" armature="0.2" actuatorgravcomp="true"/>
    <geom type="capsule" rgba="0.9 0.9 0.92 1" contype="1" conaffinity="0" mass="0"/>
    <site group="5"/>
    <default class="dark">
      <geom rgba="0.16 0.17 0.19 1" contype="0"/>
    </default>
  </default>
</mujoco>
