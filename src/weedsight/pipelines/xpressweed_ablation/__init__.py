"""What the texture prior and MAML are each worth, by the number of labels."""
