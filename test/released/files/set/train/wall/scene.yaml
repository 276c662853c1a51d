version: 1
true_frames: 3
