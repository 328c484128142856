# For the real data, replace synthetic_samples with path.
suite_name: ShapeNet
dataset_type: shapenet
synthetic_samples: 48
key: [tower, knife]
batch_size: 16
num_threads: 2
