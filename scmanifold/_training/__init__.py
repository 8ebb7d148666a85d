"""What the two GANs share: networks, optimiser, device and guards."""
