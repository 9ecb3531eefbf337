"""A restoration GAN makes enlarged copies of the training images."""
