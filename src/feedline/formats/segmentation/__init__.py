"""`segmentation`: images beside their masks, paired by name."""
