# The shape of MLPerf Storage's Flux workload: 2.16 MB a row, 288 rows a file, batch 48, a step
# of 1.35 s, and AU 90. The columns, row groups and file count are this example's own, so its
# figures are no MLPerf result. It generates 2.5 GB. Raise num_files_train to exceed your memory.
model:
  name: flux
workflow:
  generate_data: true
  train: true
dataset:
  format: parquet
  data_folder: dlio-data/flux
  num_files_train: 4
  num_samples_per_file: 288
  parquet:
    row_group_size: 48
    columns:
      - {name: encodings, dtype: binary, size: 2160000}
reader:
  batch_size: 48
  file_shuffle: seed
train:
  epochs: 1
  computation_time: 1.35
metric:
  au: 0.90
