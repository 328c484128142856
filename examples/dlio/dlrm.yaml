# The shape of MLPerf Storage's DLRM workload: 200 columns, 761 bytes a row, groups of 6,144, batch
# 16,384, a step of 0.375 ms, and AU 70. The columns' types and the files' count and length are this
# example's own, so its figures are no MLPerf result. It generates 1.2 GB. Raise num_files_train to
# exceed your memory, and give `read: false` to the columns that your model does not use.
model:
  name: dlrm
workflow:
  generate_data: true
  train: true
dataset:
  format: parquet
  data_folder: dlio-data/dlrm
  num_files_train: 8
  num_samples_per_file: 196608
  parquet:
    row_group_size: 6144
    columns: [  # 13 of one byte, and 187 of the default, float32
      {name: flag0, dtype: int8}, {name: flag1, dtype: int8}, {name: flag2, dtype: int8},
      {name: flag3, dtype: int8}, {name: flag4, dtype: int8}, {name: flag5, dtype: int8},
      {name: flag6, dtype: int8}, {name: flag7, dtype: int8}, {name: flag8, dtype: int8},
      {name: flag9, dtype: int8}, {name: flag10, dtype: int8}, {name: flag11, dtype: int8},
      {name: flag12, dtype: int8},
      f0, f1, f2, f3, f4, f5, f6, f7, f8, f9, f10, f11, f12, f13, f14, f15, f16, f17, f18, f19, f20,
      f21, f22, f23, f24, f25, f26, f27, f28, f29, f30, f31, f32, f33, f34, f35, f36, f37, f38, f39,
      f40, f41, f42, f43, f44, f45, f46, f47, f48, f49, f50, f51, f52, f53, f54, f55, f56, f57, f58,
      f59, f60, f61, f62, f63, f64, f65, f66, f67, f68, f69, f70, f71, f72, f73, f74, f75, f76, f77,
      f78, f79, f80, f81, f82, f83, f84, f85, f86, f87, f88, f89, f90, f91, f92, f93, f94, f95, f96,
      f97, f98, f99, f100, f101, f102, f103, f104, f105, f106, f107, f108, f109, f110, f111, f112,
      f113, f114, f115, f116, f117, f118, f119, f120, f121, f122, f123, f124, f125, f126, f127,
      f128, f129, f130, f131, f132, f133, f134, f135, f136, f137, f138, f139, f140, f141, f142,
      f143, f144, f145, f146, f147, f148, f149, f150, f151, f152, f153, f154, f155, f156, f157,
      f158, f159, f160, f161, f162, f163, f164, f165, f166, f167, f168, f169, f170, f171, f172,
      f173, f174, f175, f176, f177, f178, f179, f180, f181, f182, f183, f184, f185, f186,
    ]
reader:
  batch_size: 16384
  file_shuffle: seed
train:
  epochs: 1
  computation_time: 0.000375
metric:
  au: 0.70
