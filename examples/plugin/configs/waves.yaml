suite_name: Waves
dataset_type: waves
count: 512
length: 256
batch_size: 32
num_threads: 2
