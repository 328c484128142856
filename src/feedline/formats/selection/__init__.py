"""Which of a folder's files belong to the data set, whatever their format."""
