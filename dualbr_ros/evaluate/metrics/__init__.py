"""The measures: of one image, of a sequence against its truth, and without truth."""
