"""What native readers (those built into TensorFlow, DALI and SPDL) need to know of the data.

Like opening a data set, finding this out is not timed: `prepare` asks first, and the answer for
the latest data set is kept.
"""
