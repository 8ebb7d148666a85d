"""What the two GANs share: networks, optimiser, device, guards and progress."""
