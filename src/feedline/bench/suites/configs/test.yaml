suite_name: TEST
dataset_type: test
synthetic_samples: 10000
batch_size: 32
num_threads: 2
