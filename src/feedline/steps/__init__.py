"""Whatever changes one sample or one batch. The loader runs steps, and knows no kind of data."""
