"""What the GAN is worth: the paper's comparisons, and two controls."""
