"""A restoration GAN makes upscaled copies of the training images."""
