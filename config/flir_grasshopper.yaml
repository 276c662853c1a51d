# Which GenICam feature each parameter of the GS camera in flir.yaml sets, in the order of setting.
# The driver's own file for this model cannot crop the sensor.
parameters:
  - {name: pixel_format, type: enum, node: ImageFormatControl/PixelFormat}
  - {name: image_width, type: int, node: ImageFormatControl/Width}
  - {name: image_height, type: int, node: ImageFormatControl/Height}
  - {name: offset_x, type: int, node: ImageFormatControl/OffsetX}
  - {name: offset_y, type: int, node: ImageFormatControl/OffsetY}
  - {name: gain_auto, type: enum, node: AnalogControl/GainAuto}
  - {name: gain, type: float, node: AnalogControl/Gain}
  - {name: exposure_auto, type: enum, node: AcquisitionControl/ExposureAuto}
  - {name: exposure_time, type: float, node: AcquisitionControl/ExposureTime}
  - {name: frame_rate_auto, type: enum, node: AcquisitionControl/AcquisitionFrameRateAuto}
  - {name: frame_rate_enable, type: bool, node: AcquisitionControl/AcquisitionFrameRateEnabled}
  - {name: frame_rate, type: float, node: AcquisitionControl/AcquisitionFrameRate}
  - {name: trigger_selector, type: enum, node: AcquisitionControl/TriggerSelector}
  - {name: trigger_source, type: enum, node: AcquisitionControl/TriggerSource}
  - {name: trigger_mode, type: enum, node: AcquisitionControl/TriggerMode}
  - {name: trigger_delay, type: float, node: AcquisitionControl/TriggerDelay}
  - {name: trigger_overlap, type: enum, node: AcquisitionControl/TriggerOverlap}
  - {name: chunk_mode_active, type: bool, node: ChunkDataControl/ChunkModeActive}
  - {name: chunk_selector_frame_counter, type: enum, node: ChunkDataControl/ChunkSelector}
  - {name: chunk_enable_frame_counter, type: bool, node: ChunkDataControl/ChunkEnable}
