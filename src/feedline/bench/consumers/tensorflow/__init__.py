"""TensorFlow's two ways to feed a model: tf.data, and Keras's PyDataset."""
