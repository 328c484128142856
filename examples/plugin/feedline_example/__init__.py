"""An example of a Feedline plug-in: a data set, a format and a consumer."""
