version: 1
frame_period: 0.05
gs: {exposure: 0.018, stamp_offset: 0.0}
rs: {exposure: 0.002, line_delay: 0.0005, rows: 32, start_delay: 0.0, scan: 
    top_down, mirrored: false, stamp_offset: 0.0}
