"""Networks, and the folder that a trained model is saved in."""
