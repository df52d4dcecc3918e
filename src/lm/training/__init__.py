"""The PyTorch side: batches, the network, its loss and optimiser, and the Lightning pieces around them."""
