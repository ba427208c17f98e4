# The control protocol's code is generated from its schema.
