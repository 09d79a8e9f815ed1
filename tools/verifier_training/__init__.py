"""The examples and the training of the network that tells an edit from coding noise."""
