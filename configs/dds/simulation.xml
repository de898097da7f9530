<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared memory alone: no socket opens, so nothing can reach a real driver. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>memory</transport_id>
      <type>SHM</type>
      <segment_size>8388608</segment_size>
      <!-- Fast DDS 2.14 cuts 60 bytes off a message of 64 KiB or more, if the first of them is
           0x80. So frames and episodes must go in smaller fragments. -->
      <maxMessageSize>65000</maxMessageSize>
      <healthy_check_timeout_ms>100</healthy_check_timeout_ms>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="rl_robot" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>memory</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <!-- Each node adds its own shift to these: see workflows/shared_memory.py. -->
      <port><offsetd1>10</offsetd1><offsetd3>11</offsetd3></port>
      <builtin>
        <discovery_config>
          <leaseDuration><sec>3</sec></leaseDuration>
          <leaseAnnouncement><sec>0</sec><nanosec>250000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <!-- A lost message is sent again after a heartbeat, which by default takes 3 s. -->
  <data_writer profile_name="rl_robot_writer" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>200000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
