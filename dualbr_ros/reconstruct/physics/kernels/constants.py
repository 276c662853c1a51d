"""The constants that every version of the kernels has built in."""

BLACK = 1e-3  # light added to both views, since the response is infinitely steep at zero
SHADING_REACH = 10  # pixels; smoother differences between the views are put down to lighting
OUTLIER_REACH = 3  # pixels; what the model cannot explain comes in patches
LEAST_SEEN = 0.75  # a pixel counts for nothing once less of its path is in the RS view

FLAT = 0.01  # pixels per pixel; a gentler change in the field costs its square
OVER_RELAXATION = 1.7
TILT_CELLS = 16  # along each side, that a field's median slope is judged from

UNSEEN_VARIANCE = 8.0  # of a sample that left the RS view, beside 1 for the GS view
UNSEEN_FADE = 0.4  # of such a sample to the GS view, as the repeated border is no better a guess
DETAIL_WINDOW, POWER_WINDOW = 3, 5  # pixels, for denoising
