# The paper's rig on spinnaker_synchronized_camera_driver: a Grasshopper3 GS3-U3-23S6C (global
# shutter) and a Blackfly S BFS-U3-63S4C (rolling shutter), fired by one external pulse at 20 Hz.
# Selected by gs_device:=flir:SERIAL rs_device:=flir:SERIAL, and described by rig:=flir. To change a
# value, repeat it under the same heading in your params_file. The names are those of the driver's
# 2.1.15 release, and for the GS camera those in flir_grasshopper.yaml.

/**/cam_sync:
  ros__parameters:
    cameras: [gs, rs]
    # There are no exposure_controllers: the two exposures differ on purpose.
    gs:
      frame_id: gs_optical_frame
      buffer_queue_size: 1
      image_width: 800          # the middle of 1920×1200
      image_height: 800
      offset_x: 560
      offset_y: 200
      exposure_auto: "Off"
      exposure_time: 18000.0    # microseconds; the rig's gs.exposure
      gain_auto: "Off"
      gain: 0.0
      frame_rate_auto: "Off"
      frame_rate_enable: false
      trigger_selector: FrameStart
      trigger_mode: "On"
      trigger_source: Line0     # the opto-isolated input
      trigger_overlap: ReadOut
      chunk_mode_active: true
      chunk_selector_frame_counter: FrameCounter
      chunk_enable_frame_counter: true
    rs:
      frame_id: rs_optical_frame
      buffer_queue_size: 1
      binning_x: 2
      binning_y: 2
      image_width: 800          # the middle of 1536×1024, after binning
      image_height: 800
      offset_x: 368
      offset_y: 112
      exposure_auto: "Off"
      exposure_time: 2000.0     # microseconds; the rig's rs.exposure
      gain_auto: "Off"
      gain: 0.0
      frame_rate_enable: false
      trigger_selector: FrameStart
      trigger_mode: "On"
      trigger_source: Line0
      trigger_activation: RisingEdge
      chunk_mode_active: true
      chunk_selector_frame_id: FrameID
      chunk_enable_frame_id: true
