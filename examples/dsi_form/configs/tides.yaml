# The data is synthetic. Run from examples/dsi_form.
suite_name: Tides
dataset_type: tides.py
path: .
key: [level, station]
stations: 200
batch_size: 16
num_threads: 2
