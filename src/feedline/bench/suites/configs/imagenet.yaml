# For the real data, replace synthetic_samples with path and amount.
suite_name: ImageNet
dataset_type: imagenet
synthetic_samples: 128
batch_size: 32
num_threads: 2
