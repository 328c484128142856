# For the real data, replace synthetic_samples with path and filename.
suite_name: ICON
dataset_type: icon
synthetic_samples: 1000
key: [lwflx_up, clc, cosmu0]
batch_size: 32
num_threads: 2
