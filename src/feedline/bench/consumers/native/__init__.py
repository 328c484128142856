"""What a framework's own reader needs to know of the files, whatever the framework.

Like opening a data set, finding this out is not timed: `prepare` asks first, and the answer for
the latest data set is kept.
"""
