# About 32 MiB of synthetic data and a few seconds, to try the command.
model:
  name: small
workflow:
  generate_data: true
  train: true
  evaluation: true
dataset:
  format: parquet
  data_folder: dlio-data/small
  num_files_train: 6
  num_files_eval: 2
  num_samples_per_file: 256
  parquet:
    row_group_size: 64
    columns:
      - {name: image, dtype: binary, size: 16384}
      - {name: label, dtype: int64}
reader:
  batch_size: 32
  batch_size_eval: 32
  sample_shuffle: seed
train:
  epochs: 2
  computation_time: {mean: 0.02, stdev: 0.002}
evaluation:
  eval_time: 0.01
