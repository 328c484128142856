# For the real data, replace synthetic_samples with path and filename.
suite_name: OADAT
dataset_type: oadat
synthetic_samples: 128
key: [sc_BP, "sc,lv128_BP"]
batch_size: 32
num_threads: 2
